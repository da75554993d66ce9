"""The life of a purge, from its trigger to its confirmation."""
