"""A MySQL server, with its default collation and a time zone far from UTC."""

import getpass
import shutil
import subprocess
from contextlib import contextmanager

import pymysql
import pytest
from sqlalchemy import make_url

from tests.conformance.engines.base import PASSWORD, TYPES, Engine, await_port
from tests.flows.processes import background, free_port


class MySQL(Engine):
    types = TYPES | {"single": "FLOAT", "time": "DATETIME(6)", "zoned": "TIMESTAMP(6) NULL"}
    has_nan, duration = False, "TIMEDIFF(ended, began)"
    slow_query = "SELECT SLEEP(9999) AS id, 1 AS x FROM users"

    def typed(self, text, kind):
        return text if kind == "boolean" else f"'{text}'"

    def execute(self, *statements):
        keys = make_url(self.url).translate_connect_args(username="user")
        with pymysql.connect(**keys, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def is_busy(self):
        return any(row[6] == "User sleep" for row in self.execute("SHOW PROCESSLIST"))


@contextmanager
def start(folder):
    if not (program := shutil.which("mysqld")):
        pytest.skip("no mysqld is on the PATH, and no micromamba for `make test-warehouses` to install it with")
    port, log, setup = free_port(), folder / "server.log", folder / "setup.sql"
    setup.write_text(f"CREATE DATABASE shop;\nALTER USER root@localhost IDENTIFIED BY '{PASSWORD}';\n")
    command = [program, "--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}", "--skip-log-bin"]
    subprocess.run([*command, "--initialize-insecure"], check=True)
    command += [f"--port={port}", "--bind-address=127.0.0.1", "--mysqlx=OFF", "--socket=mysql.sock"]
    with background([*command, f"--init-file={setup}", "--default-time-zone=+09:00"], log) as process:
        await_port(port, process, log)
        yield MySQL(f"mysql://root:{PASSWORD}@127.0.0.1:{port}/shop")
