"""A Trino server with only its memory connector, and a time zone far from UTC."""

import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import make_url
from trino import dbapi, exceptions

from tests.conformance.engines.base import NO_MICROMAMBA, TYPES, Engine, await_port
from tests.flows.processes import background, eventually, free_port, require

PROPERTIES = {
    "node.environment": "test",
    "node.bind-ip": "127.0.0.1",
    "node.internal-address": "127.0.0.1",
    "node.external-address": "127.0.0.1",
    "plugin.dir": "plugin",
    "web-ui.enabled": "false",
    "task.concurrency": 1,  # only saves time on tiny data
}
JAVA_OPTIONS = [
    *("-Xmx3g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m"),
    *("-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=Asia/Tokyo", "-Dconfig=etc/config.properties"),
]


class Trino(Engine):
    types = TYPES | {"text": "VARCHAR", "time": "TIMESTAMP(6)", "zoned": "TIMESTAMP(6) WITH TIME ZONE"}
    slow_query = """
        SELECT MAX(a * b * c) AS id, 1 AS x FROM UNNEST(SEQUENCE(1, 9999)) AS slow(a),
            UNNEST(SEQUENCE(a, a + 9998)) AS t(b), UNNEST(SEQUENCE(b, b + 9998)) AS u(c)"""

    def connect(self):
        return dbapi.connect("127.0.0.1", make_url(self.url).port, user="tests", catalog="shop", schema="default")

    def execute(self, *statements):
        with closing(self.connect()) as connection:
            return [connection.cursor().execute(statement).fetchall() for statement in statements][-1]

    def is_busy(self):
        running = "SELECT 1 FROM system.runtime.queries WHERE state = 'RUNNING' AND \"user\" = 'me'"
        return bool(self.execute(running))

    def has_started(self):
        with suppress(exceptions.Error):
            return bool(self.execute("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'"))


@contextmanager
def start(folder):
    require(["which", "trino-server"], NO_MICROMAMBA.format("trino-server"))
    home = Path(shutil.which("trino-server")).resolve().parents[1] / "opt/trino-server"
    port, log = free_port(), folder / "server.log"
    properties = PROPERTIES | {"http-server.http.port": port, "discovery.uri": f"http://127.0.0.1:{port}"}
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "etc/config.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    (folder / "etc/catalog/shop.properties").write_text("connector.name=memory\n")
    (folder / "plugin").mkdir()  # all fifty of its plugins would take minutes to load
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")
    command = ["java", *JAVA_OPTIONS, "-cp", home / "lib/*", "io.trino.server.TrinoServer"]
    with background(command, log, cwd=folder) as process:
        await_port(port, process, log)
        engine = Trino(f"trino://me@127.0.0.1:{port}/shop/default")
        eventually(engine.has_started)
        yield engine
