"""The HTTP API: routes, and the shapes of requests and answers."""
