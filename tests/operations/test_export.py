"""An export has exactly what its scope allows, and is whole or absent."""

import hashlib
import json
import zipfile
from pathlib import PurePosixPath

import pytest

from chatpurge.core import keys
from chatpurge.evidence.export import archive
from chatpurge.ledger import holds
from tests.mapped import apps
from tests.mapped.conftest import attach  # noqa: F401
from tests.operations.sample import Sample, deliver, event, purge


@pytest.fixture
def export(world, tmp_path):
    def run(*arguments):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.zip"
        world.role = "export"
        done = world.cli("export", "acme", *arguments, "--to", path, "--ticket", "T-9", "--json")
        world.role = "operator"
        assert done.code == 0, done.err
        with zipfile.ZipFile(path) as zipped:
            files = {name: zipped.read(name) for name in zipped.namelist()}
            assert len({name.casefold() for name in zipped.namelist()}) == len(zipped.namelist())
        assert json.loads(done.out)["manifest_sha256"] == hashlib.sha256(files[archive.MANIFEST]).hexdigest()
        listed = json.loads(files.pop(archive.MANIFEST))["files"]
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        assert {one["path"]: one["sha256"] for one in listed if one["path"]} == digests
        return [one | {"data": files.get(one["path"])} for one in listed]

    return run


def parts(sample, listed):
    """The sample's names for what is in an export, with `*` before what is hidden."""
    names = {file_id: name for name, file_id in sample.files.items()}
    return {
        "*" * one["hidden"] + (names.get(one.get("file_id")) or one.get("chat_id") or one["folder_id"])
        for one in listed
    }


def place_hold(world, **scope):
    return world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", **scope)["id"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--chat", "c1"], "c1 c1.file c1.export"),
        (["--user", "u2"], "c2 c2.file"),
        (["--user", "u1"], "old old.file c1 c1.file c1.export c10 c10.file c10.export"),
        ([], None),
    ],
)
def test_an_export_has_its_scope_and_nothing_else_and_changes_nothing(world, export, arguments, expected):
    sample = Sample(world)
    assert parts(sample, export(*arguments)) == set((expected or sample.everything).split())
    sample.assert_gone()


def test_guarantee_1_only_its_own_hold_lets_an_export_read_what_is_hidden(world, export):
    sample = Sample(world)
    on_user, on_chat = place_hold(world, user_id="u1"), place_hold(world, chat_id="c2")
    purge(world, chat_ids=["c1", "c2"])
    world.account().folder("f2").delete()
    # `old` expires, and no sweep has met it.
    world.advance(days=8)

    assert parts(sample, export()) == {"f1", "c10", "c10.file", "old.file", "c2.file"}
    assert parts(sample, export("--hold", on_chat)) == {"*c2", "c2.file"}
    of_user = {"*old", "old.file", "*c1", "*c1.file", "*c1.export", "c10", "c10.file", "*c10.export"}
    assert parts(sample, export("--hold", on_user)) == of_user


def test_an_account_is_exported_in_its_grace_period_and_afterwards_only_under_a_hold(world, export, tmp_path):
    sample = Sample(world)
    deliver(world, event(world))
    assert parts(sample, export()) == set(sample.everything.split())
    on_account = place_hold(world)
    world.run_for(hours=73)
    assert (
        "only what a hold covers"
        in world.cli("export", "acme", "--to", tmp_path / "a.zip", "--ticket", "T").err
    )
    assert parts(sample, export("--hold", on_account)) == {f"*{name}" for name in sample.everything.split()}


def test_messages_files_and_sandbox_output_come_out_as_they_went_in(world, export):
    chat = world.account().create_chat(user="u1", title="売上の分析", chat_id="c")
    said = [
        "## assistant\nhalf \ud83d",
        "長" * 30_000,
        *(f"{n}" * 60_000 for n in range(10)),
        *(f"{n}" * 60_000 for n in range(10)),
    ]
    for content in said:
        chat.append("user", content)
    chat.attach("表.csv", b"1,2")
    chat.write_scratch("tmp.py", b"pass")
    chat.attach("deleted.txt", b"no").delete()
    chat.upload("never.zip", max_bytes=10)
    world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "c") + "out/plot.png", Body=b"png")

    listed = export("--chat", "c")
    by_name = {one.get("name") or PurePosixPath(one["path"]).name: one["data"] for one in listed}
    document, markdown = json.loads(by_name.pop("chat.json")), by_name.pop("chat.md").decode()
    assert (document["title"], [one["content"] for one in document["messages"]]) == ("売上の分析", said)
    assert (markdown.count("\n## user\n"), markdown.count("\n## assistant")) == (len(said), 0)
    assert by_name == {"表.csv": b"1,2", "tmp.py": b"pass", "out/plot.png": b"png", "never.zip": None}


def test_names_neither_escape_nor_collide(world, export):
    names = [
        "../../x",
        "/etc/passwd",
        "C:\\a\\..\\b",
        "..",
        "CON",
        "nul.txt",
        "a",
        "A",
        "a.",
        "a\nb",
        "é" * 60,
        " ",
    ]
    for name in names:
        chat = world.account().create_chat(user="u1", chat_id=name)
        for data in (b"1", b"2"):
            chat.attach(name * 8 if name.startswith("é") else name, data)

    listed = export()
    assert len(listed) == 4 * len(names)
    for part in (part for one in listed for part in one["path"].split("/")):
        assert part.isprintable()
        assert part == part.strip(" .") != ""
        assert not {"\\", ":"} & set(part)
        assert len(part.encode()) < 255
        assert part.partition(".")[0].lower() not in ("con", "nul")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2026.04.01 minutes of the sales meeting", "2026.04.01 minutes of the sales meeting"),
        ("a" * 200 + ".csv", "a" * 116 + ".csv"),
        ("a." + "é" * 200, "a." + "é" * 59),
        *((name, f"_{name}") for name in ("COM¹.txt", "lpt³", "CONIN$", "conout$.log")),
    ],
)
def test_a_files_name_is_changed_only_as_far_as_some_system_needs(name, expected):
    assert archive.file_name(name) == expected


def test_an_export_is_audited_before_it_reads_and_one_that_fails_leaves_no_file(world, tmp_path, monkeypatch):
    Sample(world)
    hold_id = place_hold(world)
    add = archive.Archive.add

    def release_meanwhile(*arguments, **about):
        assert actions()[-1] == "Export Started" or not holds.in_force(world.stores)
        for hold in holds.in_force(world.stores):
            holds.release(world.stores, hold.id, actor="legal")
        add(*arguments, **about)

    def actions():
        entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
        return [one["action"] for one in entries if one["kind"] == "export"]

    monkeypatch.setattr(archive.Archive, "add", release_meanwhile)
    done = world.cli("export", "acme", "--hold", hold_id, "--to", tmp_path / "a.zip", "--ticket", "T-9")
    assert (done.code, "was released" in done.err) == (1, True)
    assert (list(tmp_path.iterdir()), actions()) == ([], ["Export Started"])


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--user", "U1"], 1, "nothing to export"),
        (["--hold", "hold-typo"], 1, "no hold"),
        (["--user", "u1", "--chat", "c"], 2, "at most one"),
        (["--to", "kept.zip"], 2, "exists already"),
        (["--to", "absent/a.zip"], 2, "no directory"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(world, tmp_path, monkeypatch, arguments, code, cause):
    world.account().create_chat(user="u1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.zip").write_text("kept")
    done = world.cli("export", "acme", "--to", "a.zip", "--ticket", "T-9", *arguments)
    assert (done.code, cause in done.err) == (code, True)
    assert {one.name: one.read_text() for one in tmp_path.iterdir()} == {"kept.zip": "kept"}


@pytest.mark.parametrize("preset", ["genu", "bedrock-chat"])
def test_an_attached_apps_rows_and_objects_are_exported_living_or_held(world, export, attach, preset):  # noqa: F811
    app = attach(apps.preset(preset, world.now))
    chat = max((one for one in app.chats if one.days < 28), key=lambda one: len(one.keys))

    def content(listed):
        rows = [
            row
            for one in listed
            if one["path"].endswith("rows.json")
            for row in json.loads(one["data"])["rows"]
        ]
        return {app.key(row["item"]) for row in rows}, {
            one["name"].split("/", 3)[3] for one in listed if "name" in one
        }

    whole = chat.rows, {key if isinstance(key, str) else key[-1] for key in chat.keys | chat.shared_keys}
    assert content(export("--chat", chat.id)) == whole
    assert {one["chat_id"] for one in export()} == {one.id for one in app.chats if one.days < 28}
    hold_id = place_hold(world, user_id=chat.user)
    purge(world, chat_ids=[chat.id])
    world.run_for(hours=1)
    world.account().create_chat(user="u1", chat_id="built-in")
    living = {one.id for one in app.chats if one.days < 28} - {chat.id}
    assert {one["chat_id"] for one in export()} == {"built-in", *living}
    held = export("--hold", hold_id)
    assert {one["chat_id"] for one in held} == {one.id for one in app.chats if one.user == chat.user}
    assert content([one for one in held if one["chat_id"] == chat.id]) == whole
