"""What remains that no purge reaches: backups, logs, and what providers and other stores keep."""
