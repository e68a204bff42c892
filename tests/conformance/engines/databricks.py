"""Databricks' SQL on a local Spark, behind a stand-in for as much of its Thrift service as its driver uses."""

import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest
from databricks import sql as driver
from databricks.sql.thrift_api.TCLIService import TCLIService, ttypes
from pyspark.sql import SparkSession
from pyspark.sql.types import DayTimeIntervalType
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from tests.conformance.engines.base import PASSWORD, TYPES, Engine, http_server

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
_OK = ttypes.TStatus(ttypes.TStatusCode.SUCCESS_STATUS)
_STATES = ttypes.TOperationState


class Databricks(Engine):
    types = TYPES | {"double": "DOUBLE", "text": "STRING", "time": "TIMESTAMP_NTZ", "zoned": "TIMESTAMP"}
    duration = None  # its driver asks for intervals as text
    slow_query = "SELECT MAX(id) AS id, 1 AS x FROM range(1000000000000000)"

    def __init__(self, spark):
        super().__init__(f"databricks://token:{PASSWORD}@127.0.0.1?http_path=/sql&catalog=shop&schema=main")
        self._spark, self._tables, self._service = spark, [], Service(spark, self._run)
        self.arguments, self.authorizations = None, []

    def create(self, name, declared, values):
        names = ", ".join(column.split()[0] for column in declared.replace(", 2)", ")").split(", "))
        rows = self._spark.sql(f"SELECT * FROM VALUES {values} AS t({names})")
        rows.coalesce(1).localCheckpoint().createTempView(name)
        self._tables.append(f"('main', '{name}')")

    def is_busy(self):
        return bool(self._spark.sparkContext.statusTracker().getActiveJobsIds())

    def answer(self, request, body):
        self.authorizations.append(request.headers["Authorization"])
        reply = TMemoryBuffer()
        TCLIService.Processor(self._service).process(TBinaryProtocol(TMemoryBuffer(body)), TBinaryProtocol(reply))
        return 200, reply.getvalue()

    def _run(self, statement):
        # Only Unity Catalog has this table.
        listing = f"VALUES {', '.join(self._tables)} AS t(table_schema, table_name)"
        rows = self._spark.sql(statement.statement.replace(_LISTING, listing))
        for field in rows.schema:
            if (
                isinstance(field.dataType, DayTimeIntervalType)
                and not statement.useArrowNativeTypes.intervalTypesAsArrow
            ):
                rows = rows.withColumn(field.name, rows[field.name].cast("string"))
        return rows.toArrow()


class Service:
    """A statement runs in the background while the driver polls, and its rows are sent a batch at a time."""

    def __init__(self, spark, run):
        self._spark, self._run, self._pool = spark, run, ThreadPoolExecutor()
        self._results, self._sent = {}, {}

    def OpenSession(self, request):
        self._spark.conf.set("spark.sql.session.timeZone", request.configuration.get("TIMEZONE", "JST"))
        handle = ttypes.TSessionHandle(_new_id())
        return ttypes.TOpenSessionResp(_OK, request.client_protocol_i64, handle, canUseMultipleCatalogs=True)

    def ExecuteStatement(self, request):
        handle = ttypes.TOperationHandle(_new_id(), ttypes.TOperationType.EXECUTE_STATEMENT, hasResultSet=True)
        self._results[handle.operationId.guid] = self._pool.submit(self._run, request)
        return ttypes.TExecuteStatementResp(_OK, handle)

    def GetOperationStatus(self, request):
        result = self._results[_guid(request)]
        if wait([result], 0.2).not_done:
            return ttypes.TGetOperationStatusResp(_OK, _STATES.RUNNING_STATE)
        if error := result.exception():
            return ttypes.TGetOperationStatusResp(_OK, _STATES.ERROR_STATE, errorMessage=str(error))
        return ttypes.TGetOperationStatusResp(_OK, _STATES.FINISHED_STATE)

    def GetResultSetMetadata(self, request):
        """Only the Arrow schema has the real types."""
        schema = self._results[_guid(request)].result().schema
        text = ttypes.TTypeDesc([ttypes.TTypeEntry(ttypes.TPrimitiveTypeEntry(ttypes.TTypeId.STRING_TYPE))])
        return ttypes.TGetResultSetMetadataResp(
            _OK,
            ttypes.TTableSchema([ttypes.TColumnDesc(name, text, place) for place, name in enumerate(schema.names)]),
            resultFormat=ttypes.TSparkRowSetType.ARROW_BASED_SET,
            arrowSchema=schema.serialize().to_pybytes(),
        )

    def FetchResults(self, request):
        table, start = self._results[_guid(request)].result(), self._sent.get(_guid(request), 0)
        page = table.slice(start, 64)
        self._sent[_guid(request)] = end = start + page.num_rows
        batches = [ttypes.TSparkArrowBatch(each.serialize().to_pybytes(), len(each)) for each in page.to_batches()]
        rows = ttypes.TRowSet(start, [], arrowBatches=batches)
        return ttypes.TFetchResultsResp(_OK, end < table.num_rows, rows, self.GetResultSetMetadata(request))

    def CancelOperation(self, _):
        self._spark.sparkContext.cancelAllJobs()
        return ttypes.TCancelOperationResp(_OK)

    def CloseOperation(self, _):
        return ttypes.TCloseOperationResp(_OK)

    def CloseSession(self, _):
        return ttypes.TCloseSessionResp(_OK)


def _new_id():
    return ttypes.THandleIdentifier(uuid.uuid4().bytes, uuid.uuid4().bytes)


def _guid(request):
    return request.operationHandle.operationId.guid


@contextmanager
def start(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        settings = SETTINGS | {"spark.sql.warehouse.dir": str(folder), "spark.local.dir": str(folder)}
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
            spark.sparkContext.setLogLevel("OFF")
            engine, connect = Databricks(spark), driver.connect
            with http_server(engine.answer) as port:

                def on_loopback(**arguments):
                    engine.arguments = arguments
                    return connect(**arguments, _connection_uri=f"http://127.0.0.1:{port}/sql")

                patch.setattr(driver, "connect", on_loopback)
                yield engine
