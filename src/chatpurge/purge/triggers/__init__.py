"""What starts a purge: the sweep, requests and offboarding. These only hide."""
