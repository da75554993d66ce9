"""Signs the receipt of a request for many chats, on the stores in memory, and verifies one chat in it."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from chatpurge.core import clock, keys, rules
from chatpurge.core.model import Cause, Progress, Subject, Tally
from chatpurge.ledger import hiding, members
from chatpurge.operations.api import app
from tests.world import World


def fill(world, chats):
    """The ledger as a confirmed purge by user leaves it."""
    stores, now, user = world.stores, clock.now(), keys.user_digest("acme", "u1")
    subject = Subject(account="acme", kind="request", id="r", user=user)
    request = hiding.new_record(stores, subject, Cause(reason="purged"), urgent=False).but(erased_at=now)
    request = rules.confirmed(request, now, now + clock.DAY)
    own = [request.but(kind="chat", id=f"{number:036d}", progress=None) for number in range(chats)]
    counts = {"kinds": {"chat": chats}, "outcomes": {"purged": chats}, "states": {"confirmed": chats}}
    request = request.but(progress=Progress(phase="counting", tally=Tally(total=chats, **counts)))
    stores.ledger.put_many({one.key: one.row() for one in (request, *own)})
    members.link(stores, request, [(one, "taken") for one in own], now + clock.DAY)
    return own[-1].id


def measure(chats):
    calls, serve = [], app.serve

    def timed(*arguments):
        started = time.process_time()
        answer = serve(*arguments)
        calls.append((time.process_time() - started, len(json.dumps(answer))))
        return answer

    with World() as world, TemporaryDirectory() as directory:
        file, key, last = Path(directory, "receipt.jws"), Path(directory, "key.pem"), fill(world, chats)
        key.write_text(world.cli("public-key").out)
        with mock.patch.object(app, "serve", timed):
            signed = world.cli("receipt", "acme", "--request", "r", "--signed", file)
        assert signed.code == 0, signed.err
        codes = [world.cli("verify", file, "--key", key, "--chat", one).code for one in (last, "other")]
        assert codes == [0, 1]
        return {
            "chats": chats,
            "calls": len(calls),
            "cpu_seconds": round(sum(seconds for seconds, _ in calls), 1),
            "slowest_call_cpu_seconds": round(max(seconds for seconds, _ in calls), 1),
            "largest_answer_bytes": max(size for _, size in calls),
            "file_bytes": file.stat().st_size,
        }


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]) if sys.argv[1:] else 10_000)))
