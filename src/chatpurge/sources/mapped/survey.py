"""Reading an attached app for a plan, a page at a time."""

from chatpurge.aws.bucket import Version
from chatpurge.aws.parallel import each
from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.ledger import holds
from chatpurge.sources.mapped import finding, hidden_rows
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Unreadable
from chatpurge.sources.mapped.objects import Name
from chatpurge.sources.mapped.survey_page import Survey, SurveyedChat
from chatpurge.sources.mapped.table import Item, RowKey

SLICE = 32
# Keeps an answer far below the API's 6 MB.
_MOST_ENTRIES = 10_000


def survey(app: App, cursor: str | None, deadline: Deadline) -> Survey:
    if cursor is None:
        app.table.check_keys()
    now = clock.now()
    page = Survey(
        source=app.name, mode=app.attachment.mode, table=app.table.name, as_of=clock.to_datetime(now)
    )
    in_force = holds.in_force(app.stores)
    for items, roots, page.cursor in app.every_chat(cursor, SLICE):
        finding.note_seen(app, roots)
        policies = finding.policies(app, [chat for chat, _ in roots])
        surveyed = each(lambda root: _survey(app, *root), roots, app.stores.threads)
        for (chat, _), one in zip(roots, surveyed, strict=True):
            if chat.identified:
                one.due = chat.understood and finding.is_due(chat, policies[chat.account], now)
                if policies[chat.account].counted_from == "last_activity" and one.created_at:
                    one.idle_since = clock.optional_datetime(chat.active_at)
                    one.problem = one.problem or (None if chat.active_at or one.due else "UnreadableActivity")
                one.held = rules.is_held(chat.subject, in_force)
        page.chats += surveyed
        page.rows_read += len(items) if app.attachment.table else 0
        root_keys = {chat.root_key for chat, _ in roots}
        page.incomplete_rows += sum(
            app.recogniser.is_incomplete(one) for one in items if one.key not in root_keys
        )
        page.pinned += {name.digest for item in items for name in app.objects.pinned(item)}
        entries = len(page.pinned) + sum(1 + len(one.objects) for one in page.chats)
        if deadline.passed or entries > _MOST_ENTRIES:
            break
    return page


def _survey(app: App, chat: Chat, root: Item | None) -> SurveyedChat:
    hidden = hidden_rows.read(app.stores, chat.subject).rows if root is None else ()
    problem = chat.problem
    try:
        owned = list(app.walk(chat, root, hidden, lenient=not chat.identified))
    except Unreadable as error:
        problem, owned = error.code, list(app.walk(chat, root, hidden, lenient=True))
    rows: set[RowKey] = {one.item.key for one in owned if one.item}
    names: set[Name] = {name for one in owned for name in one.names}
    contents = {key: held for name in names for key, held in app.contents(chat, name).items()}
    for bucket in {key.bucket for key in contents}:
        app.lookups.note_objects(bucket, found=True)
    return SurveyedChat(
        # An id that is too long is likely to be some other text.
        id=chat.id if chat.id and problem != "IdTooLong" else None,
        account_id=chat.account if chat.account and problem != "IdTooLong" else None,
        created_at=clock.optional_datetime(chat.created_at),
        problem=problem,
        hidden=root is None,
        rows=len(rows),
        objects={key.digest: sum(isinstance(one, Version) for one in held) for key, held in contents.items()},
        ignored_references=sum(one.ignored_references for one in owned),
    )
