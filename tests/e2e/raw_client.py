"""The CLI's client, called by method and path, as a program in another language would call the API."""

from functools import partialmethod

from chatpurge.cli.client import Client
from chatpurge.operations.api.routes import ROUTES

_ROUTES = {(route.method, route.path): route for route in ROUTES}


class RawClient(Client):
    def _send(self, method, path, /, **arguments):
        return self.call(_ROUTES[method, path], arguments)

    get = partialmethod(_send, "GET")
    post = partialmethod(_send, "POST")
    put = partialmethod(_send, "PUT")
