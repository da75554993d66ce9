"""Detects and records what a model call stored at its provider. The package `connectors` deletes it."""
