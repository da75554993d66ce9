"""What each model provider keeps: the catalogue and the exposure report."""
