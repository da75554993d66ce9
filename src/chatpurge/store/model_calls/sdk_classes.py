"""Recognises an SDK's objects by class name. Importing an SDK is slow, and it may not be installed."""

import inspect

from chatpurge.core.errors import InvalidInput

_ABSENT = object()


def derives_from(value: object, package: str, *names: str) -> bool:
    """Whether its class or a base class is from `package`, and has one of `names` if any are given."""
    return any(
        f"{base.__module__}.".startswith(f"{package}.") and (not names or base.__name__ in names)
        for base in type(value).__mro__
    )


def require_hooks(value: object, package: str, *names: str) -> None:
    """Raises if the SDK lacks an attribute that a wrapper replaces, since its calls would go untracked."""
    for name in names:
        if inspect.getattr_static(value, name, _ABSENT) is _ABSENT:
            raise untrackable(package, f"its {type(value).__name__} has no {name}")


def require_parameters(value: object, package: str, method: str, *names: str) -> None:
    require_hooks(value, package, method)
    if missing := set(names) - inspect.signature(getattr(type(value), method)).parameters.keys():
        raise untrackable(package, f"its {method} takes no {', '.join(sorted(missing))}")


def untrackable(package: str, why: str) -> InvalidInput:
    return InvalidInput(
        f"this version of {package} cannot be tracked: {why}. Install a version that docs/tracking.md names"
    )
