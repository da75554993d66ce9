"""The one throttle. The world's clock moves only when somebody sleeps."""

import time

import pytest

from chatpurge.aws.throttle import Throttle


def test_each_limit_is_kept_apart_and_a_refused_wait_costs_nothing(world):
    throttle, began = Throttle(), time.time()
    assert throttle.wait({"a": 2})
    assert throttle.wait({"b": 5})
    assert not throttle.wait({"a": 100}, at_most=1)
    assert time.time() == began
    assert throttle.wait({"a": 2})
    assert time.time() - began == pytest.approx(2, abs=0.01)
    assert throttle.wait({"a": 1, "b": 1})
    assert time.time() - began == pytest.approx(5, abs=0.01)


def test_paying_afterwards_leaves_one_second_owed(world):
    throttle, began = Throttle(), time.time()
    throttle.pay(0.5), throttle.pay(0.4)
    assert time.time() == began
    throttle.pay(3.1)
    assert time.time() - began == pytest.approx(3, abs=0.01)
