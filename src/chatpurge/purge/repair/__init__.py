"""What an operator does about stuck or stray data: retry, waive and check."""
