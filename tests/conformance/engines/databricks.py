"""Databricks' SQL on a local Spark. Its SQLAlchemy dialect runs, but its driver's connection is a mock."""

from contextlib import contextmanager
from unittest.mock import create_autospec

import pyarrow as pa
import pytest
from databricks import sql as driver
from databricks.sql.client import Connection, Cursor
from pyspark.sql import SparkSession

from tests.conformance.engines.base import PASSWORD, TYPES, Engine

SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.sql.ansi.enabled": True,
    # The rest only save time on tiny data.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.shuffle.partitions": 1,
    "spark.sql.adaptive.enabled": False,
    "spark.sql.codegen.wholeStage": False,
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": False,
}
_LISTING = "information_schema.tables"


class Databricks(Engine):
    types = TYPES | {"double": "DOUBLE", "text": "STRING", "time": "TIMESTAMP_NTZ", "zoned": "TIMESTAMP"}
    slow_query = "SELECT MAX(id) AS id, 1 AS x FROM range(1000000000000000)"

    def __init__(self, spark):
        super().__init__(f"databricks://token:{PASSWORD}@127.0.0.1?http_path=/sql&catalog=shop&schema=main")
        self._spark, self._tables, self.arguments = spark, [], None

    def create(self, name, declared, values):
        names = ", ".join(column.split()[0] for column in declared.replace(", 2)", ")").split(", "))
        rows = self._spark.sql(f"SELECT * FROM VALUES {values} AS t({names})")
        rows.coalesce(1).localCheckpoint().createTempView(name)
        self._tables.append(f"('main', '{name}')")

    def is_busy(self):
        return bool(self._spark.sparkContext.statusTracker().getActiveJobsIds())

    def connect(self, **arguments):
        self.arguments = arguments
        self._spark.conf.set("spark.sql.session.timeZone", arguments["session_configuration"].get("TIMEZONE", "JST"))
        connection = create_autospec(Connection, instance=True)
        connection.cursor.side_effect = self._cursor
        return connection

    def _cursor(self):
        cursor, left = create_autospec(Cursor, instance=True), []

        def execute(sql):
            # Only Unity Catalog has this table.
            sql = sql.replace(_LISTING, f"VALUES {', '.join(self._tables)} AS t(table_schema, table_name)")
            left[:] = [self._spark.sql(sql).toArrow()]

        def fetch(size) -> pa.Table:
            batch, left[0] = left[0][:size], left[0][size:]
            return batch

        cursor.execute.side_effect, cursor.fetchmany_arrow.side_effect = execute, fetch
        cursor.cancel.side_effect = self._spark.sparkContext.cancelAllJobs
        return cursor


@contextmanager
def start(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        settings = SETTINGS | {"spark.sql.warehouse.dir": str(folder), "spark.local.dir": str(folder)}
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
            spark.sparkContext.setLogLevel("OFF")
            engine = Databricks(spark)
            patch.setattr(driver, "connect", engine.connect)
            yield engine
