"""For `exposure --account`: what our own side keeps of an account's chats, beside the model provider."""

from collections.abc import Iterator

from chatpurge.catalogue import exposure
from chatpurge.catalogue.exposure import HeldCopy
from chatpurge.core.model import Progress, Subject
from chatpurge.core.phrases import Say
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts
from chatpurge.retention import facts
from chatpurge.retention.scope import Scope, unstored


def of(pipeline: Pipeline, account: str) -> Iterator[HeldCopy]:
    """The deployment's own copies, and then the facts that offboarding the account would have."""
    yield from exposure.own_copies(pipeline.config, accounts.read(pipeline.stores, account))
    pipeline.refresh()
    whole = unstored(Subject(account=account, kind="account", id="-"), progress=Progress())
    found = facts.of(pipeline, Scope("forecast", whole, [whole]))
    answers = {one.name: one for one in found.stores if one.kind == "connection"}
    # A store that is asked only for tracked keys has no answer until a key is tracked.
    for name in {**pipeline.terms.present.connections, **answers}:
        answer = answers.get(name)
        if answer is None and name in pipeline.terms.present.stores:
            # The settings give this store to another account.
            continue
        is_erased = answer is None or answer.why is None
        yield HeldCopy(
            id=f"connection:{name}",
            holder=str(Say.connection(name=name)),
            what=str(Say.data_of_chats()),
            why="The app writes to this store",
            deletable=is_erased,
            bound="until_deleted",
            duration="until the chat is erased" if is_erased else "until deleted",
            place=(answer and answer.provider) or pipeline.settings.connections[name].provider,
            stop="Delete the chat" if is_erased else "Connect the store in enforce mode, and purge again",
        )
    # The chats table's backups are among the deployment's own copies, and assumed models are providers.
    listed = (Say.own_backups(), pipeline.config.backup_days)
    others = (one for one in found.remaining if not one.assumed and (one.what, one.days) != listed)
    for number, fact in enumerate(others, start=1):
        yield HeldCopy(
            id=f"remaining:{number}",
            **fact.english(),
            why="Erasing does not reach it",
            deletable=False,
            bound=fact.bound,
            days=fact.days,
            starts="erasure" if fact.days else None,
            duration=exposure.duration(fact.bound, fact.days, "erasure"),
            stop="Change the settings of the store or the app that keeps it",
            phrases=fact.line,
        )
