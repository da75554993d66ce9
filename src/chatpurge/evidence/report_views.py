"""Presents a report as sentences and tables (for HTML and the terminal), as a chart and as CSV rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import NamedTuple

from chatpurge.core.wording import shown
from chatpurge.evidence import pages
from chatpurge.evidence.reports import Decision, Figures, Report
from chatpurge.evidence.translation import Translator, translatable

DOMAIN = "report"

# Each reason's label and chart colour. The colours suit readers with red-green colour blindness.
_REASONS = {
    "expired": (translatable("Retention period ended"), "#1d3557"),
    "deleted": (translatable("Deleted by a user"), "#56b4e9"),
    "purged": (translatable("Erasure request"), "#e69f00"),
    "folder_deleted": (translatable("Folder deleted"), "#009e73"),
    "offboarded": (translatable("Account offboarded"), "#d55e00"),
    "user_offboarded": (translatable("User offboarded"), "#cc79a7"),
    "late_copy": (translatable("Copy reported late"), "#8c8c8c"),
    "repaired": (translatable("Found by a check"), "#f0e442"),
    "edited": (translatable("Replaced by an edit"), "#0072b2"),
}
_WORDS = {
    "chat": translatable("Chats"),
    "revision": translatable("Old versions"),
    "user": translatable("Users' own data"),
    "file": translatable("Files"),
    "folder": translatable("Folders"),
    "account": translatable("Accounts"),
    "copy": translatable("Provider copies"),
    "request": translatable("Requests"),
    "hold": translatable("Waiting for a legal hold"),
    "pause": translatable("Waiting while erasure is paused"),
    "provider": translatable("Waiting for a provider"),
    "error": translatable("Waiting after an error"),
    "Retention Changed": translatable("Period changed"),
    "Hold Placed": translatable("Hold placed"),
    "Hold Released": translatable("Hold released"),
    "Copy Waived": translatable("Deletion of a copy waived"),
    "Source Waived": translatable("Erasure from a removed app waived"),
    "Export Started": translatable("Export started"),
    "Export Finished": translatable("Export finished"),
    "Erasure Paused": translatable("Erasure paused"),
    "Erasure Resumed": translatable("Erasure resumed"),
    "Request Received": translatable("User offboarded"),
    "Account Scheduled": translatable("Offboarding scheduled"),
    "Account Cancelled": translatable("Offboarding cancelled"),
    "Account Hidden": translatable("Account closed"),
    "Account Erased": translatable("Account erased"),
    "Account Confirmed": translatable("Account's erasure confirmed"),
    "Account Unconfirmed": translatable("Account's erasure resumed"),
    "Account Reopened": translatable("Account reopened"),
}
_TOPICS = {
    "period": translatable("Changes of period"),
    "hold": translatable("Legal holds"),
    "waiver": translatable("Waivers"),
    "offboarding": translatable("Offboarding"),
    "export": translatable("Exports"),
    "pause": translatable("Pauses"),
}
# The width and height are in the units of the SVG view box.
_WIDTH, _HEIGHT, _MOST_LABELS = 720, 170, 7


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    # The columns that hold numbers.
    numbers: range = range(0)


@dataclass(frozen=True)
class Wording:
    report: Report
    _: Translator

    def reason(self, reason: str) -> str:
        return self._(_REASONS[reason][0]) if reason in _REASONS else reason

    def word(self, name: str) -> str:
        return self._(_WORDS[name]) if name in _WORDS else name

    def duration(self, seconds: int | None) -> str:
        """Durations are rounded up, so that "at most 5 min" stays true."""
        _ = self._
        if seconds is None:
            return "-"
        if seconds < 120:
            return _("{seconds} s", seconds=seconds)
        hours, minutes = divmod(math.ceil(seconds / 60), 60)
        if hours >= 48:
            days, hours = divmod(math.ceil(seconds / 3600), 24)
            return _("{days} d {hours} h", days=days, hours=hours)
        if hours:
            return _("{hours} h {minutes} min", hours=hours, minutes=minutes)
        return _("{minutes} min", minutes=minutes)

    def median(self, figures: Figures) -> str:
        _, bound = self._, figures.median_seconds_at_most
        return "-" if bound is None else _("at most {time}", time=self.duration(bound))

    @property
    def scope(self) -> str:
        _, account = self._, self.report.account_id
        return _("All accounts") if account is None else shown(account)

    @property
    def span(self) -> str:
        _ = self._
        return _(
            "{first} to {last} (UTC)", first=_.day(self.report.first_day), last=_.day(self.report.last_day)
        )

    def _open(self, number: int) -> str:
        _ = self._
        return (
            _.number(number) if self.report.open.complete else _("at least {count}", count=_.number(number))
        )

    @property
    def headline(self) -> str:
        _, purges = self._, self.report.purges
        confirmed = _.plural(
            "{count} erasure is recorded as confirmed, {late} late.",
            "{count} erasures are recorded as confirmed, {late} of them late.",
            purges.count,
            late=_.number(purges.late),
        )
        return _.sentences(
            [confirmed, _("Still open: {number}.", number=self._open(self.report.open.purges))]
        )

    @property
    def gaps(self) -> Iterator[str]:
        _, report = self._, self.report
        start = datetime.combine(report.first_day, time(), UTC)
        if report.purges_complete_from > start:
            yield _(
                "Erasures are fully counted only from {time}. Earlier ones may be missing.",
                time=_.moment(report.purges_complete_from),
            )
        if report.decisions_complete_from > start:
            yield _(
                "Decisions are fully listed only from {time}. Earlier ones may be missing.",
                time=_.moment(report.decisions_complete_from),
            )
        if report.not_erased:
            yield _.plural(
                "{count} chat was not erased, because its app was removed and waived.",
                "{count} chats were not erased, because their app was removed and waived.",
                report.not_erased,
            )
        if report.decisions_truncated:
            yield _("There are more decisions than one report lists. Ask for a shorter span.")
        if report.open.paused:
            yield _("All erasure is paused.")

    @property
    def notes(self) -> list[str]:
        _ = self._
        return [
            _("An erasure counts once, on the day it was first confirmed. What a request took counts too."),
            _("Times run from when data became unreadable. A median is a bound, up to an eighth too high."),
            _("Late means past the deadline for confirming. What waited for a legal hold is counted apart."),
            _("Backups and what providers keep are not covered here. Each receipt lists them."),
            _("Times of day are in {zone}.", zone=_.timezone),
        ]

    @property
    def tables(self) -> Iterator[Table]:
        _, report = self._, self.report
        lines: list[tuple[str, str, Figures]] = [
            (self.reason(one.reason), self.word(one.kind), one)
            for one in sorted(report.causes, key=lambda one: (one.kind == "request", -one.count))
        ]
        lines.insert(
            sum(one.kind != "request" for one in report.causes), (_("All erasures"), "", report.purges)
        )
        yield Table(
            _("By cause"),
            [_("Cause"), _("What"), _("Confirmed"), _("Late"), _("Held"), _("Median"), _("Worst")],
            [[cause, what, *self._figures(one)] for cause, what, one in lines],
            range(2, 7),
        )
        if late := [one for one in report.causes if one.late]:
            yield Table(
                _("What was late"),
                [_("Cause"), _("What"), _("Slowest"), _("Late"), _("Worst")],
                [
                    [
                        *(self.reason(one.reason), self.word(one.kind)),
                        shown(f"{one.worst_account_id} / {one.worst_id}"),
                        *(_.number(one.late), self.duration(one.worst_seconds)),
                    ]
                    for one in late
                ],
                range(3, 5),
            )
        now = report.open
        yield Table(
            _("Still open when this was issued"),
            [_("State"), _("Number")],
            [
                [_("Not yet confirmed"), self._open(now.purges)],
                [_("Overdue"), self._open(now.overdue)],
                *([self.word(why), self._open(number)] for why, number in now.waiting.items() if number),
                [_("Legal holds in force"), _.number(now.holds)],
            ],
            range(1, 2),
        )
        for topic, title in _TOPICS.items():
            rows = [self._decision(one) for one in report.decisions if one.topic == topic]
            if rows or topic in ("period", "hold", "waiver"):
                headings = [_("Time"), _("Account"), _("Decision"), _("Ticket"), _("By")]
                yield Table(_(title), headings, rows)

    def _figures(self, one: Figures) -> list[str]:
        counts = map(self._.number, (one.count, one.late, one.held))
        return [*counts, self.median(one), self.duration(one.worst_seconds)]

    def _decision(self, one: Decision) -> list[str]:
        _, details = self._, one.details or {}
        about = "" if one.id in (None, one.account_id) else one.id
        if one.action == "Source Waived":
            about = str(details.get("source", ""))
        elif one.topic == "period":
            about = _("{old} to {new} days", old=details.get("from_days"), new=details.get("to_days"))
            if details.get("to_rule") == "last_activity":
                about = _("{change}, counted from last activity", change=about)
            elif details.get("from_rule") == "last_activity":
                about = _("{change}, now counted from creation", change=about)
        what = self.word(one.action) + (f": {about}" if about else "")
        return list(
            map(shown, [_.moment(one.at), one.account_id or "-", what, one.ticket or "-", self._by(one)])
        )

    def _by(self, one: Decision) -> str:
        _, actor = self._, one.actor or ""
        if one.verified_identity is None:
            return _("{actor} (named, not verified)", actor=actor) if actor else "-"
        verified = _("{identity} (verified by IAM)", identity=one.verified_identity)
        if named := actor.partition(" for ")[2]:
            return _("{verified} for {actor} (named, not verified)", verified=verified, actor=named)
        return verified


def _chart(words: Wording) -> dict[str, object]:
    """Stacked bars, one a day."""
    days = words.report.days
    # `verify` draws any correctly signed report, even one with an empty list of days.
    slots, highest = max(1, len(days)), max([4, *(day.count for day in days)])
    unit = 10 ** int(math.log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 4 * unit * factor >= highest)
    scale, width = _HEIGHT / (4 * step), _WIDTH / slots
    bar = min(width * 0.8, 48)
    colours = {reason: _REASONS.get(reason, ("", "#444"))[1] for day in days for reason in day.by_reason}
    bars = []
    for place, day in enumerate(days):
        top = float(_HEIGHT)
        for reason, count in sorted(day.by_reason.items()):
            top -= count * scale
            label = f"{words._.day(day.day)}, {words.reason(reason)}: {words._.number(count)}"
            bars.append(((place + 0.5) * width - bar / 2, top, bar, count * scale, colours[reason], label))
    every = math.ceil(slots / _MOST_LABELS)
    gap_ends = words.report.purges_complete_from
    return {
        "bars": bars,
        "grid": [(_HEIGHT - line * step * scale, words._.number(line * step)) for line in range(5)],
        "labels": [((place + 0.5) * width, days[place].day) for place in range(0, len(days), every)],
        "late": [(place + 0.5) * width for place, day in enumerate(days) if day.late],
        "gap": width * sum(datetime.combine(day.day, time(), UTC) < gap_ends for day in days),
        "legend": [(colours[reason], words.reason(reason)) for reason in sorted(colours)],
    }


def chart_html(words: Wording) -> str:
    return pages.render("evidence/report_chart.html.j2", words._, chart=_chart(words))


def as_html(report: Report, lang: str = "en", timezone: str = "UTC") -> str:
    words = Wording(report, Translator(DOMAIN, lang, timezone))
    return pages.render("evidence/report.html.j2", words._, report=report, words=words, chart=_chart(words))


CSV_COLUMNS = (
    *("row", "account_id", "day", "complete", "reason", "kind", *Figures.model_fields),
    *("at", "action", "id", "ticket", "actor", "verified_identity", "details"),
)


def as_rows(report: Report) -> Iterator[dict[str, object]]:
    """The report as one CSV table. The first column says what kind of row each is."""
    account = {"account_id": report.account_id}
    for name in ("purges_complete_from", "decisions_complete_from", "issued_at"):
        yield account | {"row": name, "at": getattr(report, name).isoformat()}
    yield account | {"row": "purges", **dict(report.purges)}
    yield account | {"row": "requests", **dict(report.requests)}
    yield account | {"row": "not_erased", "count": report.not_erased}
    yield from (account | {"row": "cause", **dict(one)} for one in report.causes)
    for day in report.days:
        yield account | {"row": "day", **dict(day), "details": _pairs(day.by_reason)}
    for one in report.decisions:
        yield {"row": one.topic, **dict(one), "at": one.at.isoformat(), "details": _pairs(one.details or {})}
    if report.decisions_truncated:
        yield account | {"row": "decisions_truncated"}
    now = report.open
    counts = {"open": now.purges, "overdue": now.overdue, "holds_in_force": now.holds}
    for name, count in (counts | {f"waiting_on_{why}": count for why, count in now.waiting.items()}).items():
        yield account | {"row": name, "count": count, "complete": now.complete}


def _pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(values.items()))
