"""A real OpenSearch server for tests, installed from conda-forge. It listens on loopback alone.

with opensearch.running() as server:
    server.call("PUT", "messages", {"mappings": ...})    # and `server.url` is the connection's `base_url`
"""

import shutil
import time
from base64 import b64encode
from contextlib import contextmanager

import urllib3

from chatpurge.local.processes import ProcessGroup
from tests.conda_servers import hand_over, installed, unprivileged
from tests.provider_mock import Answer, LoopbackServer

VERSION = "3.5.0"
_START_SECONDS = 600
_SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
node.name: tests
cluster.routing.allocation.disk.threshold_enabled: false
action.auto_create_index: false
path.data: {work}/data
path.logs: {work}/logs
"""


class Server:
    def __init__(self, url):
        self.url = url
        self.pool = urllib3.PoolManager(retries=False, timeout=120)

    def call(self, method, path, body=None):
        answer = self.pool.request(method, f"{self.url}/{path}", json=body)
        assert answer.status < 300, answer.data
        return answer.json()

    def ids(self, index):
        """Of every document, also one that was never refreshed."""
        self.call("POST", f"{index}/_refresh")
        found = self.call("POST", f"{index}/_search", {"size": 10_000, "_source": False})
        return {hit["_id"] for hit in found["hits"]["hits"]}


class Gateway(LoopbackServer):
    """Stands before a server, as Amazon's endpoint does. It checks who calls, and plays scripted faults."""

    password = "eraser:pass:word"

    def __init__(self, server, aws_secret=None):
        super().__init__()
        self._server_behind, self._aws_secret = server, aws_secret

    def answer(self, request):
        has_password = (
            request.headers["Authorization"] == f"Basic {b64encode(self.password.encode()).decode()}"
        )
        if not (has_password or self.is_signed(request, "es", self._aws_secret)):
            return self.error(401, "Unauthorized")
        headers = {"Content-Type": request.headers["Content-Type"]} if request.body else {}
        url = self._server_behind.url + request.path
        answer = self._server_behind.pool.request(request.method, url, body=request.body, headers=headers)
        return Answer(answer.status, answer.data)


@contextmanager
def running():
    with installed("OpenSearch", f"opensearch={VERSION}") as (prefix, work):
        home = prefix / "libexec" / "opensearch"
        _configure(home, work)
        hand_over(work)
        command = unprivileged(home / "bin" / "opensearch")
        environment = {
            "PATH": "/usr/bin:/bin",
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(work / "config"),
            "OPENSEARCH_TMPDIR": str(work / "tmp"),
        }
        with ProcessGroup("OpenSearch", command, environment=environment, directory=work) as group:
            yield _once_ready(group, work / "logs" / "http.ports")


def _configure(home, work):
    shutil.copytree(home / "config", work / "config")
    for directory in (work / "data", work / "logs", work / "tmp"):
        directory.mkdir()
    # It would make this itself, but may not write to its home.
    (home / "plugins").mkdir(exist_ok=True)
    (home / "plugins").chmod(0o755)
    (work / "config" / "opensearch.yml").write_text(_SETTINGS.format(work=work))
    # Without a hosts file of its own, Java may ask a name server about this machine's name.
    (work / "hosts").write_text("127.0.0.1 localhost\n")
    shipped = (home / "config" / "jvm.options").read_text().splitlines()
    options = [line for line in shipped if not any(part in line for part in ("logs/", "HeapDump", "-Xm"))]
    options += ["-Xms256m", "-Xmx256m", "-XX:TieredStopAtLevel=1", f"-Djdk.net.hosts.file={work / 'hosts'}"]
    (work / "config" / "jvm.options").write_text("\n".join(options) + "\n")


def _once_ready(group, ports):
    give_up = time.monotonic() + _START_SECONDS
    while not ports.exists():
        if group.process.poll() is not None or time.monotonic() > give_up:
            raise group.failure()
        time.sleep(0.2)
    server = Server(f"http://{ports.read_text().split()[0]}")
    server.call("GET", "_cluster/health?wait_for_status=green&timeout=100s")
    return server
