"""What each period would erase from an attached app, worked out from the pages of a survey."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel

from chatpurge.sources.mapped.survey_page import Survey, SurveyedChat

PROBLEMS = {
    "UnreadableDate": "its creation time is missing, or not in the mapping's format",
    "ImplausibleDate": "its creation time is too early or in the future; are seconds read as milliseconds?",
    "UnreadableActivity": "its account counts from last activity, and `chat.active` finds no such time",
    "EmptyValue": "a value that a key or a prefix needs is empty",
    "Ambiguous": "a row fits a pattern in more than one way; narrow it with `formats`",
    "IdTooLong": "its id or account is longer than 128 bytes",
    "ExpressionFailed": "a JMESPath function was given the wrong type",
    "NotText": "an expression found something other than strings and numbers",
    "NoBucket": "its rows name objects, and the source has no `bucket`",
    "NotANumber": "a numeric key would get a value that is not a number",
}


class Age(BaseModel):
    from_days: int
    under_days: int | None
    chats: int


class PeriodEffect(BaseModel):
    # None for each account's present period.
    days: int | None
    chats: int
    rows: int
    objects: int
    object_versions: int
    # Named by these chats, and also by one that stays.
    objects_kept: int
    chat_ids: list[str]
    # These would be hidden and not erased, so they are not counted above.
    held_chat_ids: list[str]


class Shared(BaseModel):
    object: str
    chat_ids: list[str]
    named_by_other_rows: bool


class Flawed(BaseModel):
    account_id: str | None
    chat_id: str | None
    problem: str


class NotUnderstood(BaseModel):
    chats: list[Flawed]
    incomplete_rows: int
    ignored_references: int
    # Ids with more than one root row. Rows that are found by the id alone go with the last of them.
    repeated_chat_ids: list[str]


class Plan(BaseModel):
    source: str
    mode: str
    table: str
    as_of: datetime
    rows: int
    # Rows that belong to no chat, and that nothing would erase.
    other_rows: int
    chats: int
    hidden_chats: int
    accounts: dict[str, int]
    by_age: list[Age]
    periods: list[PeriodEffect]
    present: PeriodEffect
    shared: list[Shared]
    not_understood: NotUnderstood


def make(pages: Iterable[Survey], periods: Sequence[int]) -> Plan:
    pages = list(pages)
    now, periods = pages[0].as_of, sorted(periods)
    everyone = [chat for page in pages for chat in page.chats]
    living = [chat for chat in everyone if not chat.hidden]
    pinned = {digest for page in pages for digest in page.pinned}
    namers: dict[str, list[SurveyedChat]] = {}
    for chat in everyone:
        for digest in chat.objects:
            namers.setdefault(digest, []).append(chat)

    def as_old_as(days: int) -> list[SurveyedChat]:
        cutoff = now - timedelta(days=days)
        dated = ((one, one.idle_since or one.created_at) for one in living if not one.problem)
        return [one for one, since in dated if since and since <= cutoff]

    def effect(days: int | None, chosen: Sequence[SurveyedChat]) -> PeriodEffect:
        going = [chat for chat in chosen if not chat.held]
        gone = {id(chat) for chat in (*going, *(one for one in everyone if one.hidden and not one.held))}
        named = {digest: versions for chat in going for digest, versions in chat.objects.items()}
        erased = [one for one in named if one not in pinned and all(id(chat) in gone for chat in namers[one])]
        return PeriodEffect(
            days=days,
            chats=len(going),
            rows=sum(chat.rows for chat in going),
            objects=len(erased),
            object_versions=sum(named[digest] for digest in erased),
            objects_kept=len(named) - len(erased),
            chat_ids=_ids(going),
            held_chat_ids=_ids(chat for chat in chosen if chat.held),
        )

    dated = sum(not one.problem and one.created_at is not None for one in living)
    at_least = [dated, *(len(as_old_as(days)) for days in periods), 0]
    rows = sum(page.rows_read for page in pages)
    roots = Counter((chat.account_id, chat.id) for chat in living)
    return Plan(
        **pages[0].model_dump(include={"source", "mode", "table", "as_of"}),
        rows=rows,
        other_rows=max(0, rows - sum(chat.rows for chat in everyone)),
        chats=len(living),
        hidden_chats=len(everyone) - len(living),
        accounts=dict(Counter(chat.account_id for chat in living if chat.account_id)),
        by_age=[
            Age(from_days=start, under_days=end, chats=at_least[n] - at_least[n + 1])
            for n, (start, end) in enumerate(zip([0, *periods], [*periods, None], strict=True))
        ],
        periods=[effect(days, as_old_as(days)) for days in periods],
        present=effect(None, [chat for chat in living if chat.due and not chat.problem]),
        shared=[
            Shared(object=digest, chat_ids=_ids(chats), named_by_other_rows=digest in pinned)
            for digest, chats in sorted(namers.items())
            if len(chats) > 1 or digest in pinned
        ],
        not_understood=NotUnderstood(
            chats=[
                Flawed(account_id=c.account_id, chat_id=c.id, problem=c.problem)
                for c in everyone
                if c.problem
            ],
            incomplete_rows=sum(page.incomplete_rows for page in pages),
            ignored_references=sum(chat.ignored_references for chat in everyone),
            repeated_chat_ids=sorted(
                {chat_id for (_, chat_id), times in roots.items() if chat_id and times > 1}
            ),
        ),
    )


def _ids(chats: Iterable[SurveyedChat]) -> list[str]:
    return sorted(chat.id for chat in chats if chat.id)
