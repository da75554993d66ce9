"""Lists of ids that people bring, and CSV that they take away."""
