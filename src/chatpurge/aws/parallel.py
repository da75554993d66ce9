"""Running many calls at once, in threads."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, TypeVar

from chatpurge.aws.clients import error_code

T = TypeVar("T")
R = TypeVar("R")
Group = TypeVar("Group", bound=Hashable)
Entry = TypeVar("Entry", bound=Hashable)


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _start(pool: ThreadPoolExecutor, call: Callable[[T], R], item: T) -> Future[R]:
    """Start the call in the pool, with the caller's context, which holds the invocation's deadline.

    If no thread can be started, as after an app's main thread has ended, the caller's thread makes the call.
    """
    result: Future[R] = Future()
    context, claimed = copy_context(), threading.Lock()

    def run_once() -> None:
        # A pool that fails to start a thread keeps the call queued, and one of its threads may still run it.
        if claimed.acquire(blocking=False):
            try:
                result.set_result(context.run(call, item))
            except BaseException as error:
                result.set_exception(error)

    try:
        pool.submit(run_once)
    except RuntimeError:
        run_once()
    return result


def each(call: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [call(item) for item in items]
    with ThreadPoolExecutor(min(threads, len(items))) as pool:
        started = [_start(pool, call, item) for item in items]
        try:
            return [one.result() for one in started]
        finally:
            # After a failure, the calls that have not begun are dropped.
            pool.shutdown(cancel_futures=True)


def attempt(call: Callable[..., R], *arguments: Any) -> R | Exception:
    try:
        return call(*arguments)
    except Exception as error:
        return error


def try_each(call: Callable[[T], R], items: Iterable[T], threads: int) -> list[R | Exception]:
    return each(lambda item: attempt(call, item), items, threads)


def together(*calls: Callable[[], Any], threads: int) -> list[Any]:
    """The results of a few calls, in order. The first call runs in the caller's own thread."""
    if threads == 1:
        return [call() for call in calls]
    with ThreadPoolExecutor(threads) as pool:
        results = [_start(pool, lambda one: one(), call).result for call in calls[1:]]
        return [result() for result in (*calls[:1], *results)]


def overlapping(call: Callable[[T], R], items: Iterable[T], at_once: int) -> Iterator[R]:
    """Run up to `at_once` calls at a time, and yield results in any order. `items` is read lazily."""
    if at_once == 1:
        yield from map(call, items)
        return
    running: set[Future[R]] = set()
    with ThreadPoolExecutor(at_once) as pool:
        for item in items:
            running.add(_start(pool, call, item))
            if len(running) == at_once:
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (one.result() for one in ended)
    yield from (one.result() for one in running)


def in_shared_batches(
    call: Callable[[Sequence[Entry]], Mapping[Entry, str]],
    entries: Mapping[Group, Sequence[Entry]],
    *,
    size: int,
    threads: int,
) -> dict[Entry, str]:
    """Fill batches across groups, and return the error code of each entry that failed.

    `call` returns the entries that failed inside a successful response. Where a whole call fails,
    each group's part is sent alone, so that one group's error does not fail the others.
    """
    groups = {entry: group for group, own in entries.items() for entry in own}

    def send(batch: Sequence[Entry]) -> Mapping[Entry, str]:
        try:
            return call(batch)
        except Exception as error:
            parts: dict[Group, list[Entry]] = {}
            for entry in batch:
                parts.setdefault(groups[entry], []).append(entry)
            if len(parts) == 1:
                return dict.fromkeys(batch, error_code(error))
        return {entry: code for part in parts.values() for entry, code in send(part).items()}

    results = each(send, chunks(list(groups), size), threads)
    return {entry: code for failed in results for entry, code in failed.items()}
