"""Noticing what a model call stored at its provider. Deleting it is in `connectors`."""
