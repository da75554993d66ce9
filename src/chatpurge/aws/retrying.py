"""The one loop that sends an HTTP request again after a failure that may pass."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

Answer = TypeVar("Answer")


def send_with_retries(
    send: Callable[[], Answer],
    pauses: Iterable[float],
    should_retry: Callable[[Answer | Exception, float], bool],
) -> Answer:
    """Send once, and once more after each pause for as long as `should_retry` says so.

    `should_retry` gets the answer or the exception, and the seconds that the next pause would take. The last
    try's answer is returned, or its exception raised.
    """
    for pause in pauses:
        try:
            answer = send()
        except Exception as error:
            if not should_retry(error, pause):
                raise
        else:
            if not should_retry(answer, pause):
                return answer
        time.sleep(pause)
    return send()
