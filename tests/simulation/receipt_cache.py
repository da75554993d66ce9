"""Reading receipts for the checks, which would otherwise take close to half of a run's time."""

from typing import Any, NamedTuple

from tests.simulation.product import clock


class _Reading(NamedTuple):
    receipt: Any
    # The deployed settings and the hour under which it was read.
    circumstances: tuple
    # Each call that the product made to a store for it, with the answer.
    calls: list


class ReceiptCache:
    """A receipt is asked for again unless the stores would give every answer that they gave the last time."""

    def __init__(self, world, product):
        self._world, self._product = world, product
        self._readings = {}

    def receipt(self, *subject):
        circumstances = self._world.pipeline, clock.now() // clock.HOUR
        last = self._readings.get(subject)
        if last and last.circumstances == circumstances and all(map(_is_answered_alike, last.calls)):
            return last.receipt
        with self._world.recording() as calls:
            receipt = self._product.receipt(*subject)
        if all(
            operation.__name__.startswith(("get", "batch_get", "query", "list")) for operation, *_ in calls
        ):
            self._readings[subject] = _Reading(receipt, circumstances, calls)
        return receipt


def _is_answered_alike(call):
    operation, params, answer = call
    return operation(**params) == answer
