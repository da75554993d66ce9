"""What operators and other systems are told: the status, outbound events and dry runs."""
