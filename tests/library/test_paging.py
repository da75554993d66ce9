from functools import partial

import pytest

from chatpurge.aws.parallel import each
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.core.paging import collect, page_of, pages

read = partial(page_of, "abcde", size=2)


@pytest.mark.parametrize(
    ("seconds", "enough", "expected"),
    [(3600, None, ("abcde", None)), (0, None, ("ab", "2")), (3600, 3, ("abcd", "4"))],
)
def test_pages_are_joined_until_they_end_or_time_is_up_or_there_are_enough(seconds, enough, expected):
    items, cursor = collect(pages(read), Deadline(seconds), enough=enough)
    assert ("".join(items), cursor) == expected
    assert cursor is None or "".join([*items, *collect(pages(read, cursor), Deadline(3600)).items]) == "abcde"


def test_no_deadline_outlasts_its_invocation_in_any_thread():
    with clock.invocation(60) as invocation:
        assert each(lambda seconds: Deadline(seconds).at, [3600, 7200], threads=2) == [invocation.at] * 2
        assert Deadline(1).at < invocation.at
    assert Deadline(3600).at > invocation.at
