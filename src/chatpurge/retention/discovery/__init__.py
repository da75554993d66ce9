"""Looks for the copies that AWS itself makes of tables, buckets and model calls. It reads no content."""
