"""What a receipt says of each store, and of the things and the users that a purge could not account for."""

from chatpurge.core.model import BUILTIN
from chatpurge.core.phrases import store_named
from chatpurge.core.receipt import Receipt, StoreAnswer
from chatpurge.core.wording import shown
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import Translator, translatable

# By the reason why a store was not asked, or else by its answer.
_ANSWERS = {
    "answered": translatable("Checked"),
    "pending": translatable("Not finished yet"),
    "unproven": translatable("Found nothing, but that is no proof: nothing had been found there before"),
    "removed": translatable("Not asked: it has been disconnected"),
    "added_later": translatable("Not asked: it was connected after this erasure"),
    "observed": translatable("Not asked: erasure was not switched on for it"),
    "waived": translatable("Not asked: an operator waived its erasure"),
    "unknown_user": translatable("Not asked: it needs the user's id, which this erasure did not have"),
    "former_table": translatable("Not asked: it is no longer in use, and has not been emptied"),
    "no_match": translatable("Not asked: nothing matched that it could be asked about"),
}
_OF_UNKNOWN_USER = {
    "chats": translatable("Chats that were stored without a user. Some may be this user's."),
    "folder_files": translatable(
        "Any files in work folders that were stored without a user. Some may be this user's."
    ),
    "provider_copies": translatable(
        "Providers' copies of chats whose user is unknown. Some may be this user's."
    ),
}


def _name(store: StoreAnswer, _: Translator) -> str:
    name = _("Our chat store") if store.name == BUILTIN and store.kind == "source" else shown(store.name)
    return (
        f"{name} ({shown(receipt_phrases.translated(store_named(store.part), _.lang))})"
        if store.part
        else name
    )


def rows(receipt: Receipt, _: Translator) -> list[tuple[str, str, bool]]:
    """Each store's name, its answer, and whether it may still hold data. Empty if there is only our own."""
    if receipt.stores is None or len(receipt.stores) < 2:
        return []
    return [(_name(one, _), _(_ANSWERS[one.why or one.answer]), one.may_hold_data) for one in receipt.stores]


def is_unchecked(receipt: Receipt) -> bool:
    """Whether a store may hold data that no line among the remaining copies speaks of."""
    unlisted = [one for one in receipt.unchecked("not_asked") if one.why in ("removed", "added_later")]
    return bool(unlisted or receipt.unchecked("unproven"))


def gaps(receipt: Receipt, _: Translator) -> list[str]:
    """The headline's sentences about what the purge could not check."""
    sentences = []
    if names := [_name(one, _) for one in receipt.unchecked("not_asked")]:
        sentences.append(_("Not asked, and so may still hold some of it: {stores}.", stores=_.listed(names)))
    if names := [_name(one, _) for one in receipt.unchecked("unproven")]:
        sentences.append(
            _(
                "Nothing had been found in {stores} before, so an empty answer from there is no proof.",
                stores=_.listed(names),
            )
        )
    if receipt.stayed.of_unknown_user:
        sentences.append(_("The account has data whose user is unknown, and that is not covered."))
    return sentences


def of_unknown_user(receipt: Receipt, _: Translator) -> list[str]:
    return [_(_OF_UNKNOWN_USER[one]) for one in receipt.stayed.of_unknown_user]


def users_not_found(receipt: Receipt, _: Translator) -> list[str]:
    # The receipt of a request for one user has the id if its caller named the user.
    named = [(one.user_id or receipt.user_id, one.position) for one in receipt.users_not_found or ()]
    return [shown(user) if user else _("No. {position} in the request", position=at) for user, at in named]
