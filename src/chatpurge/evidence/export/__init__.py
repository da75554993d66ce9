"""Exports content as a ZIP file. This code runs in the caller's process, never in a Lambda function."""
