"""A receipt for people to read: in a terminal, and as a page to send to a customer."""

import textwrap
from collections.abc import Iterable, Iterator

from chatpurge.core.receipt import ProviderCopy, Receipt
from chatpurge.core.wording import shown
from chatpurge.evidence import pages
from chatpurge.evidence.receipt_wording import Wording
from chatpurge.evidence.receipts import without_holds
from chatpurge.evidence.translation import Translator

DOMAIN = "receipts"
_WIDTH = 80
# More ids are listed for the outcomes that an operator has to follow up.
_IDS_SHOWN = {"held": 200, "not_found": 200}
_SHOWN = 10


def _wrapped(text: str, first: str = "  ", rest: str | None = None) -> list[str]:
    # An id is never broken, so that it can be copied.
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _bullets(sentences: Iterable[str]) -> Iterator[str]:
    for sentence in sentences:
        yield from _wrapped(sentence, "  - ")


def _timeline(words: Wording, _: Translator) -> Iterator[str]:
    steps = words.timeline()
    times = [s.when.format(time=f"{s.at.astimezone(_.zone):%Y-%m-%d %H:%M}" if s.at else "") for s in steps]
    width = max(map(len, times), default=0)
    for step, time in zip(steps, times, strict=True):
        lead = f"  [{'x' if step.done else ' '}] {time:<{width}}  "
        yield from _wrapped(step.title, lead)
        yield from _wrapped(step.detail, " " * len(lead))


def _copies(copies: list[ProviderCopy], words: Wording, _: Translator) -> Iterator[str]:
    if len(copies) > _SHOWN:
        yield from _bullets([words.copies_summary(copies)])
    yield from _bullets(
        f"{copy.connection} {words.copy_kind(copy)} {words.copy_id(copy)}".rstrip()
        + f": {words.copy_outcome(copy)}"
        for copy in copies[:_SHOWN]
    )
    yield from _more(len(copies) - _SHOWN, "  ", _)


def _remaining(words: Wording, _: Translator) -> Iterator[str]:
    for copy in words.remaining():
        yield from _wrapped(f"{words.holder(copy)}: {words.phrase(copy.line.what)}", "  - ")
        terms = _(
            "Kept: {span}. Lapses: {end}. Where: {place}.",
            span=words.bound(copy),
            end=words.lapse(copy),
            place=words.phrase(copy.line.place).rstrip("."),
        )
        yield from _wrapped(terms, "    ")
        yield from _wrapped(words.phrase(*copy.line.notes), "    ")


def _items(words: Wording, _: Translator) -> Iterator[str]:
    for outcome, heading, names in words.items():
        limit = _IDS_SHOWN.get(outcome, _SHOWN)
        yield f"  {heading}"
        yield from (f"    {name}" for name in names[:limit])
        yield from _more(len(names) - limit, "    ", _)


def _more(number: int, indent: str, _: Translator) -> list[str]:
    more = _("... and {number} more: --json and --html list them all", number=_.number(number))
    return [indent + more] if number > 0 else []


def as_text(receipt: Receipt, lang: str = "en", timezone: str = "UTC") -> str:
    """For the operator, so it shows holds."""
    _ = Translator(DOMAIN, lang, timezone)
    words = Wording(receipt, _)
    headline = words.headline
    lines = [f"{_('Deletion receipt')}: {headline.title}"]
    lines += [*_wrapped(headline.sentence), *_wrapped(headline.details), ""]
    state = receipt.state + (f", waiting on {receipt.waiting_on}" if receipt.waiting_on else "")
    if receipt.status in ("not_purged", "matched_nothing", "observed_only"):
        # Nothing was hidden or erased, so the purge's state would mislead.
        state = words.status
    issued = f"{receipt.issued_at.astimezone(_.zone):%Y-%m-%d %H:%M:%S} {timezone}"
    facts = [*words.facts(), (_("State"), state), (_("Issued"), issued)]
    if receipt.issuer:
        facts.append((_("Issuer"), shown(receipt.issuer)))
    lines += [f"  {name:<8} {value}" for name, value in facts]
    sections: dict[str, Iterable[str]] = {
        f"{_('Timeline')} ({timezone})": _timeline(words, _),
        _("What was erased"): _bullets(words.erased()),
        _("What stayed"): _bullets(words.stayed()),
        _("Stores"): _bullets(f"{name}: {answer}" for name, answer, _open in words.stores()),
        **{heading: _copies(copies, words, _) for heading, copies in words.copies().items()},
        _("Copies that remain"): _remaining(words, _),
        _("Every id"): _items(words, _),
    }
    for title, section in sections.items():
        if body := list(section):
            lines += ["", title, *body]
    return "\n".join([*lines, "", *(line for note in words.notes() for line in _wrapped(note, ""))])


def as_html(
    receipt: Receipt,
    lang: str = "en",
    timezone: str = "UTC",
    *,
    show_holds: bool = False,
    key_id: str | None = None,
) -> str:
    """One page with no script and no outside resource, made from the receipt alone."""
    _ = Translator(DOMAIN, lang, timezone)
    receipt = receipt if show_holds else without_holds(receipt)
    return pages.render(
        "evidence/receipt.html.j2", _, receipt=receipt, words=Wording(receipt, _), key_id=key_id
    )
