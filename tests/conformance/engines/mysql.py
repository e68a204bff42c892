"""A MySQL or MariaDB server, with its default collation and a time zone far from UTC."""

import getpass
import subprocess
from contextlib import contextmanager

import pymysql
from sqlalchemy import make_url

from tests.conformance.engines.base import NO_MICROMAMBA, PASSWORD, TYPES, Engine, await_port
from tests.flows.processes import background, free_port, require


class MySQL(Engine):
    types = TYPES | {"single": "FLOAT", "time": "DATETIME(6)", "zoned": "TIMESTAMP(6) NULL"}
    zone_suffix, has_nan, duration = "", False, "TIMEDIFF(ended, began)"
    slow_query = "SELECT SLEEP(9999) AS id, 1 AS x FROM users"

    def typed(self, text, kind):
        return text if kind == "boolean" else f"'{text}'"

    def execute(self, *statements):
        keys = make_url(self.url).translate_connect_args(username="user")
        with pymysql.connect(**keys, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in ["SET time_zone = '+00:00'", *statements]:
                cursor.execute(statement)
            return cursor.fetchall()

    def is_busy(self):
        return any(row[6] == "User sleep" for row in self.execute("SHOW PROCESSLIST"))


@contextmanager
def start(folder):
    # Debian's mysqld is MariaDB.
    require(["sh", "-c", "mysqld --version | grep -v MariaDB"], NO_MICROMAMBA.format("mysqld of MySQL's"))
    with _running(folder, ["mysqld", "--initialize-insecure"], ["mysqld", "--mysqlx=OFF"]) as address:
        yield MySQL(f"mysql://{address}")


@contextmanager
def start_mariadb(folder):
    require(["mariadbd", "--version"], "MariaDB is not installed; on Debian, `apt-get install mariadb-server`")
    with _running(folder, ["mariadb-install-db", "--skip-name-resolve"], ["mariadbd"]) as address:
        yield MySQL(f"mariadb://{address}")


@contextmanager
def _running(folder, installer, server):
    port, log, setup = free_port(), folder / "server.log", folder / "setup.sql"
    setup.write_text(f"CREATE DATABASE shop;\nALTER USER root@localhost IDENTIFIED BY '{PASSWORD}';\n")
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}", "--skip-log-bin"]
    subprocess.run([installer[0], *common, *installer[1:]], check=True)
    command = [server[0], *common, *server[1:], f"--port={port}", "--bind-address=127.0.0.1", "--socket=mysql.sock"]
    command += [f"--init-file={setup}", "--default-time-zone=+09:00", "--character-set-server=utf8mb4"]
    with background(command, log) as process:
        await_port(port, process, log)
        yield f"root:{PASSWORD}@127.0.0.1:{port}/shop"
