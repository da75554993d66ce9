"""`verify` accepts only what was signed, and shows or refuses whatever the holder of a key has signed."""

import base64
import json
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives.asymmetric import ec

from chatpurge.cli import signatures
from chatpurge.cli.verifying import verified
from chatpurge.core.errors import ChatpurgeError
from chatpurge.evidence import signing
from tests.fuzz.inputs import Target, chosen, edited
from tests.memory.kms import SIGNING_KEY
from tests.operations.sample import purge
from tests.world import World


def _documents(world):
    account = world.account()
    for chat_id in ("c1", "c2"):
        account.create_chat("u1", chat_id=chat_id).attach("a.csv", b"1")
    account.track(connection="models", model="gemini-2.5-pro", chat_id="c1")
    purge(world, chat_ids=["c1", "absent"], request_id="r1")
    waiting = world.receipt(request_id="r1")
    world.settle()
    receipts = (
        waiting,
        world.receipt(request_id="r1"),
        world.receipt(chat_id="c1"),
        world.receipt(user_id="u1"),
    )
    report = world.api("GET", "/v1/reports", since="2026-05-30T00:00:00Z")
    return [*(("receipt", one) for one in receipts), ("report", report)]


@contextmanager
def target():
    with World(connections={"models": {"provider": "vertex"}}) as world, TemporaryDirectory() as name:
        # A known key, so that a finding can be replayed.
        world.kms.keys[SIGNING_KEY] = ec.derive_private_key(2026, ec.SECP256R1())
        pem, folder = signing.public_key(world.stores).pem.encode(), Path(name)
        (folder / "key.pem").write_bytes(pem)
        documents = _documents(world)
        files = [signing.sign(world.stores, kind, document).encode() for kind, document in documents]

        def changed(original, file):
            try:
                signed = verified(file, pem)
            except ChatpurgeError:
                assert file != original
                return "refused"
            assert file.decode("utf-8-sig").strip() == original.decode()
            assert (signed.kind, json.loads(signed.payload)) == documents[files.index(original)]
            return "verified"

        def changed_text(data):
            original, data = chosen(files, data)
            return changed(original, edited(original, data))

        def changed_segment(data):
            original, data = chosen(files, data)
            (n, data), segments = chosen(range(3), data), original.decode().split(".")
            segments[n] = signing.encoded(edited(base64.urlsafe_b64decode(segments[n] + "=="), data))
            return changed(original, ".".join(segments).encode())

        def any_header(data):
            return changed(files[0], signing.encoded(data).encode() + b"." + files[0].partition(b".")[2])

        def any_key(data):
            body = base64.encodebytes(data[1:])
            key = b"-----BEGIN PUBLIC KEY-----\n%b-----END PUBLIC KEY-----\n" % body
            try:
                verified(files[0], key if data[:1] == b"\0" else data[1:])
            except ChatpurgeError:
                return "refused"
            return "verified"

        def shown(kind, payload):
            header, signature = signing.sign_detached(world.stores, kind, payload)
            (folder / "file").write_text(f"{header}.{signing.encoded(payload)}.{signature}")
            ways = (
                {"chat": "c1" if kind == "receipt" else None},
                {"html": folder / "page.html", "lang": "ja", "timezone": "Asia/Tokyo"},
                {"as_json": True},
            )
            try:
                with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                    signatures.verify(folder / "file", folder / "key.pem", **ways[len(payload) % len(ways)])
            except ChatpurgeError:
                return "refused"
            return "shown"

        def signed_receipt(data):
            return shown("receipt", data)

        def signed_report(data):
            return shown("report", data)

        payloads = [json.dumps(document).encode() for _, document in documents]
        yield Target(
            {
                changed_text: [bytes([n, 0, 0, 0]) for n in range(len(files))],
                changed_segment: [bytes([n, part, 0, 0, 0]) for n in range(len(files)) for part in range(3)],
                any_header: [base64.urlsafe_b64decode(files[0].partition(b".")[0] + b"==")],
                any_key: [b"\0" + base64.b64decode(b"".join(pem.splitlines()[1:-1])), b"\1" + pem],
                signed_receipt: payloads[:-1],
                signed_report: payloads[-1:],
            }
        )
