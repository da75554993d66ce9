"""How far a purge has come, and what it covers. These only read."""
