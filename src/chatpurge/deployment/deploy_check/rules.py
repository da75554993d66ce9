"""Decides which settings a deploy may leave out.

A setting that a deploy leaves out goes back to its default. That must never destroy data sooner, drop a store
or a copy from receipts, or widen access. So each setting has a rule here, which says whether going from the
deployed value to the default would do so. A value that the deploy gives explicitly is always accepted.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

# Given the deployed value and the default, which differ, a rule says whether the deploy must stop.
Rule = Callable[[Any, Any], bool]


def never(deployed: Any, default: Any) -> bool:
    return False


def always(deployed: Any, default: Any) -> bool:
    return True


def if_lower(deployed: float, default: float | None) -> bool:
    return default is None or default < deployed


def if_higher(deployed: float | str, default: float) -> bool:
    return deployed != "all" and default > float(deployed)


def if_turned_off(deployed: Any, default: Any) -> bool:
    return not default


def if_turned_on(deployed: Any, default: Any) -> bool:
    return bool(default)


def if_either_end_is_lower(deployed: list[int], default: list[int]) -> bool:
    return min(default) < min(deployed) or max(default) < max(deployed)


SETTINGS: dict[str, Rule] = {
    # These say when something is destroyed.
    "retention_choices": if_either_end_is_lower,
    "default_retention_days": if_lower,
    "cooldown_seconds": if_lower,
    "second_pass_seconds": if_lower,
    "grace_seconds": if_lower,
    "audit_days": if_lower,
    "receipt_days": if_lower,
    "backup_days": if_lower,
    "log_days": if_lower,
    "disposable": if_turned_on,
    # These say what a purge reaches, and what its receipt lists.
    "chats_table": always,
    "network": always,
    "assume_models": always,
    "check_days": if_turned_off,
    # These say who may do what.
    "app_roles": always,
    "offboarding_sources": always,
    "upload_seconds": if_higher,
    "web": if_turned_on,
    # A lower number would let a retired key sign again, and withdraw the public keys of newer signatures.
    "signing_key_number": if_lower,
    # Without these, fewer callers are let in.
    "cors_origins": never,
    "offboarding_senders": never,
    # Without it, no account can switch to last activity. Those that have switched keep their rule.
    "allow_last_activity": never,
    # These change the pace of the work or how it is presented, and not its result.
    "alarm_emails": never,
    "backend_calls_per_second": never,
    "backend_concurrency": never,
    "issuer": never,
    "lanes": never,
    "overdue_seconds": never,
    "purge_write_units": never,
    "sweep_minutes": never,
    "web_url": never,
    # `verdict.py` has stricter checks for these: the name cannot change, and no KMS key may be dropped.
    "name": never,
    "kms_key_arn": never,
    "other_kms_key_arns": never,
}

# The settings that hold named entries, with a rule for each field of an entry. A deploy must mention every
# deployed entry, even one that it removes by setting it to `null`.
ENTRIES: dict[str, dict[str, Rule]] = {
    "connections": {
        # With its default, any of these would point at another place, or at other data in the same place.
        **dict.fromkeys(("provider", "base_url", "region", "endpoint", "domain", "secret"), always),
        **dict.fromkeys(("organization", "project", "workspace"), always),
        **dict.fromkeys(("bucket", "function", "index", "memory"), always),
        **dict.fromkeys(("account", "account_tag", "actor", "session", "user", "users"), always),
        **dict.fromkeys(("account_field", "chat_field", "created_field"), always),
        **dict.fromkeys(("file_field", "folder_field", "user_field"), always),
        **dict.fromkeys(("host", "port", "database", "tables", "time_zone", "ca"), always),
        # Leaving this out would start deleting from a store that was only observed.
        "mode": always,
        "backup_days": if_lower,
        "snapshot_days": if_lower,
        "visible_days": if_higher,
        "version": never,
        # The defaults of these are the stricter choices.
        **dict.fromkeys(("may_change", "tls"), never),
    },
    "sources": {
        **dict.fromkeys(("table", "bucket", "buckets", "prefix", "account", "kms_key_arn"), always),
        **dict.fromkeys(("assume_models", "unreachable"), always),
        # Leaving this out would stop deleting from an app that was enforced.
        "mode": always,
        # A source always names one of these two, so leaving out the other is on purpose.
        **dict.fromkeys(("mapping", "preset"), never),
        **dict.fromkeys(("note", "read_units", "scan_hours", "scan_segments"), never),
    },
    "catalogue": {
        **dict.fromkeys(("copies", "models", "place"), always),
        # Leaving out `remove` only makes receipts list more. The other two fields are required.
        **dict.fromkeys(("remove", "checked", "source"), never),
    },
}


class LeftOut(NamedTuple):
    # Such as `backup_days`, `connections.search` or `connections.search.user_field`.
    place: str
    deployed: Any
    default: Any


def places_named(given: Mapping[str, Any]) -> Iterator[str]:
    """Yields the dotted path of each setting, entry and field of an entry in `Settings.given`."""
    for setting, value in given.items():
        yield setting
        for name, entry in value.items() if setting in ENTRIES else ():
            yield f"{setting}.{name}"
            yield from (f"{setting}.{name}.{field}" for field in entry or ())


def left_out(deployed: Mapping[str, Any], wanted: Mapping[str, Any], named: Collection[str]) -> list[LeftOut]:
    """Returns the settings that were left out and must stop the deploy.

    `deployed` and `wanted` are JSON values with their defaults filled in. `named` has the paths that the
    deploy gave explicitly.
    """
    plain = {setting: value for setting, value in wanted.items() if setting not in ENTRIES}
    found = list(_harmful_defaults("", deployed, plain, SETTINGS))
    for setting, rules in ENTRIES.items():
        for name, entry in deployed.get(setting, {}).items():
            place, following = f"{setting}.{name}", wanted[setting].get(name)
            if following is None:
                found.append(LeftOut(place, entry, None))
            elif following.get("provider") == entry.get("provider"):
                found += _harmful_defaults(f"{place}.", entry, following, rules)
    return [one for one in found if one.place not in named]


def _harmful_defaults(
    prefix: str, deployed: Mapping[str, Any], wanted: Mapping[str, Any], rules: Mapping[str, Rule]
) -> Iterator[LeftOut]:
    for name, value in wanted.items():
        # The deployment has no value for a setting that was unset, or that its release did not know.
        before = deployed.get(name)
        if before is not None and before != value and rules.get(name, always)(before, value):
            yield LeftOut(prefix + name, before, value)
