"""Renders pages. Each extends `evidence/page.html.j2`, and is one file with no script or outside resource."""

from functools import cache

import jinja2

from chatpurge.core.wording import shown
from chatpurge.evidence.translation import Translator


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("chatpurge", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, _: Translator, /, **values: object) -> str:
    """`template` is a path in the package. It is given `_`, `plural` and `shown` beside the values."""
    return _environment().get_template(template).render(_=_, plural=_.plural, shown=shown, **values)
