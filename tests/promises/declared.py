"""All that the CLI, the API, the events and the settings declare, also what no program here can run.

`facts` maps a name, such as `chatpurge purge/--yes`, to what holds of it, such as "a flag".
"""

import json
from pathlib import Path

import typer.main

from chatpurge.cli.main import app
from chatpurge.deployment.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"
EXISTS, REQUIRED = "exists", "required"


def _commands(command, name):
    yield name, EXISTS
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        spellings = [f"argument {arguments.index(one)}"] if one in arguments else one.opts
        for place in (f"{name}/{spelling}" for spelling in spellings):
            yield place, EXISTS
            yield place, "a flag" if getattr(one, "is_flag", False) else "has a value"
            yield from [(place, REQUIRED)] * one.required + [(place, "repeats")] * one.multiple
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _fields(schema, document, name, *, is_input, within=()):
    """The facts of a JSON Schema. The names of its models are not among them, so they may change."""
    yield name, EXISTS

    def inner(part, inner_name, also=()):
        return _fields(part, document, inner_name, is_input=is_input, within=(*within, *also))

    if is_input and schema.get("default") is not None:
        yield name, f"defaults to {json.dumps(schema['default'], sort_keys=True)}"
    if (reference := schema.get("$ref")) and reference not in within:
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        tags = [str(one["const"]) for one in target.get("properties", {}).values() if "const" in one]
        yield from inner(target, "/".join([name, *tags[:1]]), [reference])
    if schema.get("type", "null") != "null":
        yield name, f"may be of type {schema['type']}"
    yield from ((name, f"may be {value}") for value in schema.get("enum", ()))
    variants = [set(inner(one, name)) for one in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
    for place, fact in set().union(*variants):
        # What only one of several forms requires, a program can do without.
        forms = [one for one in variants if (place.rpartition("/")[0], EXISTS) in one]
        if fact != REQUIRED or all((place, fact) in one for one in forms if one != {(name, EXISTS)}):
            yield place, fact
    members = (schema.get("items"), schema.get("additionalProperties"))
    for member in (*members, *schema.get("patternProperties", {}).values()):
        if isinstance(member, dict):
            yield from inner(member, f"{name}/*")
    for field, part in schema.get("properties", {}).items():
        yield from inner(part, f"{name}/{field}")
        if is_input and field in schema.get("required", ()):
            yield f"{name}/{field}", REQUIRED


def _routes():
    document = json.loads((DOCS / "openapi.json").read_text(encoding="utf-8"))
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            query = route.get("parameters", ())
            asked = {
                "properties": {one["name"]: one["schema"] for one in query},
                "required": [one["name"] for one in query if one.get("required")],
            }
            yield from _fields(asked, document, f"{name} query", is_input=True)
            for side, message in (("body", route.get("requestBody")), ("answer", route["responses"]["200"])):
                schema = message["content"]["application/json"]["schema"] if message else {}
                yield from _fields(schema, document, f"{name} {side}", is_input=side == "body")


def facts():
    events = json.loads((DOCS / "events.schema.json").read_text(encoding="utf-8"))
    settings = Settings.model_json_schema()
    found = {}
    for name, fact in (
        *_commands(typer.main.get_command(app), "chatpurge"),
        *_routes(),
        *_fields(events, events, "events", is_input=True),
        *_fields(settings, settings, "settings", is_input=True),
    ):
        found.setdefault(name, set()).update({fact} - {EXISTS})
    return {name: sorted(found[name]) for name in sorted(found)}


def breaks(released, today):
    """What a released program may have relied on and is gone, and what it would now have to supply."""
    for name, promised in released.items():
        if name not in today:
            yield f"{name} is gone"
        else:
            yield from (f"{name}: no longer {fact}" for fact in set(promised) - {REQUIRED, *today[name]})
    for name, own in today.items():
        if name.startswith("events/chatpurge/"):
            # We send these, so a new field asks nothing of a program.
            continue
        if REQUIRED in own and REQUIRED not in released.get(name, ()) and name.rpartition("/")[0] in released:
            yield f"{name} is now required"
