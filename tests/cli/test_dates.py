from datetime import UTC, datetime

import pytest

from chatpurge.cli.dates import parse_moment
from chatpurge.core.errors import InvalidInput


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-31", "20260331", "2026/03/31", "2026/3/31", "2026.3.31", " 2026-3-31 ", "2026-W14-2"),
        *(
            "2026年3月31日",
            "２０２６年３月３１日",
            "2026年 03月 31日",
            "31/03/2026",
            "3/31/2026",
            "31.3.2026",
        ),
        *("31 March 2026", "31-Mar-2026", "Mar 31, 2026", "march 31 2026"),
        *("2026-03-31T09:00+09:00", "2026/3/31 9:00 +09:00", "2026年3月31日 09:00+0900", "20260331T000000Z"),
        "2026-03-31 00:00:00 UTC",
    ],
)
def test_a_day_is_read_however_it_is_spelt(text):
    assert parse_moment("--since", text) == datetime(2026, 3, 31, tzinfo=UTC)


def test_the_year_first_means_the_month_second():
    for text in ("2026/12/01", "2026年12月1日"):
        assert parse_moment("--since", text) == datetime(2026, 12, 1, tzinfo=UTC)
    assert parse_moment("--since", "03/03/2026") == datetime(2026, 3, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("01/12/2026", "ambiguous.*2026-01-12 or 2026-12-01"),
        ("1.12.2026 09:00Z", "ambiguous"),
        *(
            (one, "written like")
            for one in ("26/12/01", "2026/31/03", "2026/02/30", "2026/12", "202612", "7d")
        ),
        *((one, "written like") for one in ("1774915200", "2026-03-31 09:00 JST", "", "2026131")),
        ("2026/03/31 09:00", "no time zone"),
        ("0001-01-01T00:00+09:00", "year"),
    ],
)
def test_what_could_be_another_time_is_refused(text, said):
    with pytest.raises(InvalidInput, match=f"--since.*{said}"):
        parse_moment("--since", text)
