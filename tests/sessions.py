"""boto3 sessions that stay in this process, and that one test hands on to the next.

Making a session and its clients takes several times as long as most tests.
"""

import os
from contextlib import contextmanager
from copy import copy
from functools import cache

import boto3
import botocore.session
from moto.core.base_backend import BackendDict
from moto.core.model_instances import reset_model_data
from moto.core.models import botocore_stubber

from chatpurge.aws import resending, wire
from tests import tables
from tests.memory.clients import serve

# Nothing listens here. The stores in memory or moto answer before a request is sent.
ENDPOINT = "http://127.0.0.1:9"

# Every session in this process, the product's too, shares one reading of the services' models.
botocore.session.create_loader = cache(botocore.session.create_loader)

_idle = []


def _to_moto(request, event_name, **_):
    """moto picks its service by host name, so it gets a renamed copy. The request stays on loopback."""
    service = event_name.split(".")[1].replace("-", "")
    renamed = copy(request)
    domain = "api.aws" if service == "s3vectors" else "amazonaws.com"
    renamed.url = request.url.replace(ENDPOINT, f"https://{service}.us-east-1.{domain}")
    return botocore_stubber(event_name, renamed)


@contextmanager
def moto_answering():
    """As `mock_aws`, less its patching of `requests`, which nothing here uses and which takes 30 ms."""
    was_answering, botocore_stubber.enabled = botocore_stubber.enabled, True
    try:
        yield
    finally:
        botocore_stubber.enabled = was_answering
        if not was_answering:
            BackendDict.reset()
            reset_model_data()


class OfflineSession(boto3.Session):
    """`memory` answers for DynamoDB and S3, or moto if it is None. `watcher` hears of every call."""

    def __init__(self, memory=None):
        super().__init__()
        self.memory, self.watcher = memory, None
        self.reusable = True
        self._clients = {}
        self.events.unregister("before-send", botocore_stubber)
        self.events.register("before-send", _to_moto)
        self.events.register("before-parameter-build", self._remember)
        self.events.register("before-call", self._before_call)
        self.events.register("after-call", self._after_call)
        tables.refuse_oversize_batches(self)
        serve(self, lambda: self.memory)
        self._notice_handlers(self.events)

    def client(self, service_name, region_name=None, config=None, **options):
        variables = {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
        key = repr((service_name, region_name, config and config._user_provided_options, options, variables))
        if key not in self._clients:
            self._clients[key] = super().client(service_name, region_name, config=config, **options)
            self._notice_handlers(self._clients[key].meta.events)
        return self._clients[key]

    def _notice_handlers(self, events):
        """A handler that a test adds must not outlive it, and clients copy a session's when they are made."""

        def noticing(change):
            def changed(*arguments, **options):
                # The product adds these handlers to each of its clients, and only once.
                self.reusable &= options.get("unique_id", "").startswith((wire.__name__, resending.__name__))
                if events is self.events:
                    self._clients.clear()
                return change(*arguments, **options)

            return changed

        for name in ("register", "register_first", "register_last", "unregister"):
            setattr(events, name, noticing(getattr(events, name)))

    @staticmethod
    def _remember(params, context, **_):
        context["api_params"] = params

    def _before_call(self, model, context, **_):
        return self.watcher and self.watcher.before_call(model.name, context["api_params"])

    def _after_call(self, model, context, **_):
        if self.watcher:
            self.watcher.after_call(model.name, context["api_params"])


@contextmanager
def borrowed_session(memory, watcher=None):
    session = _idle.pop() if _idle else OfflineSession()
    session.memory, session.watcher = memory, watcher
    yield session
    if session.reusable:
        _idle.append(session)
