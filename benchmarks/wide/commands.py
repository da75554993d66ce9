"""The rows of the command line. In a row's arguments, `{0.hold}` is that attribute of the scene."""

from benchmarks.wide.scene import DAY

# These start an emulator or the CDK CLI, and ask no deployment anything.
NOT_MEASURED = ("demo", "local up", "local env", "local down", "cdk")

_ARGUMENTS = {
    "accounts, all of the deployment": "",
    "search, in all accounts": "ann",
    "requests": "acme",
    "show, all of the account": "acme",
    "show, of a user": "acme --user ann",
    "console": "",
    "exposure": "--provider openai --account acme",
    "discover": "--last",
    "retention show": "acme",
    "retention set": "acme 14 --yes",
    "purge, of a chat": "acme --chat ann0 --ticket T-9 --yes",
    "purge, of a user with files": "acme --user ann --with-files --ticket T-9 --yes",
    "offboard, all of the account": "acme --ticket T-9 --yes",
    "reopen": "closed --ticket T-9",
    "hold place": "acme --chat ann0 --ticket T-9",
    "hold release": "{0.hold} --yes",
    "hold list, all of the deployment": "",
    "export, all of the account": "acme --to {0.directory}/all.zip --ticket T-9",
    "export, of a user": "acme --user ann --to {0.directory}/ann.zip --ticket T-9",
    "receipt, of the big request": "acme --request big",
    "receipt, of a user, signed": "acme --user left0 --signed {0.directory}/receipt.jws",
    "public-key": "",
    "report": f"acme --since {DAY}",
    "audit, all of the account": "acme",
    "status": "",
    "run": "",
    "pause": "",
    "resume": "",
    "dead-letter deliver": "{0.dead_letter} --ticket T-9 --yes",
    "dead-letter dismiss": "{0.dead_letter} --ticket T-9 --yes",
    "retry, all that fail": "",
    "waive": "acme --chat stuck0 --ticket T-9 --yes",
    "check, all of the deployment": "",
    "source plan, all of the attached app": "app",
    "connection try": "traces tenant12 --chat c1",
}


def _row(name, arguments):
    return lambda scene: scene.cli(*name.partition(",")[0].split(), *arguments.format(scene).split())


def _verify(scene):
    receipt, key = scene.directory / "receipt.jws", scene.directory / "key.pem"
    key.write_text(scene.cli("public-key"))
    scene.cli("receipt", "acme", "--request", "big", "--signed", receipt)
    scene.cli("verify", receipt, "--key", scene.given(key))


def _import(scene):
    file, chats = scene.directory / "chats.csv", scene.chats_to_import
    file.write_text("\n".join(map(",".join, [chats[0], *(one.values() for one in chats)])))
    scene.cli("import", "acme", file, "--yes")


ROWS = {name: _row(name, arguments) for name, arguments in _ARGUMENTS.items()}
ROWS["verify, of the big request"] = _verify
ROWS["import, all of the list"] = _import
