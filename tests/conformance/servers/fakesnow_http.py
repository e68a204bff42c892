"""fakesnow's server, with what it lacks: a master token, NULL timestamps and cancelling. It takes a port."""

import gzip
import json
import re
import sys
from importlib import import_module

import pyarrow as pa
import uvicorn
from fakesnow import arrow
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

server = import_module("fakesnow.server")  # the package has a function of this name too
tokens, running, cancelled, logins = [], set(), set(), []


def with_nulls(times, convert=arrow.timestamp_to_sf_struct):
    cells = convert(times)
    return pa.StructArray.from_arrays(cells.flatten(), fields=list(cells.type), mask=cells.field(0).is_null())


arrow.timestamp_to_sf_struct = with_nulls


async def sent(request):
    body = await request.body()
    return json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)


async def log_in(request):
    logins.append((await sent(request))["data"])
    reply = json.loads((await server.login_request(request)).body)
    tokens.append(reply["data"]["token"])
    reply["data"] |= {"masterToken": "dummy", "sessionId": len(tokens), "masterValidityInSeconds": 3600}
    return JSONResponse(reply)


async def query(request):
    if cancel := re.fullmatch(r"SELECT SYSTEM\$CANCEL_ALL_QUERIES\((\d+)\)", (await sent(request))["sqlText"]):
        cancelled.add(token := tokens[int(cancel[1]) - 1])
        server.sessions[token]._duck_conn.interrupt()
        return JSONResponse({"data": {"rowtype": [], "rowset": [], "queryResultFormat": "json"}, "success": True})
    running.add(id(request))
    try:
        reply = await server.query_request(request)
        if reply.status_code == 500 and server.to_token(request) in cancelled:  # which the driver would retry
            failure = {"code": "000604", "message": "SQL execution canceled", "data": {"sqlState": "57014"}}
            return JSONResponse(failure | {"success": False})
        return reply
    finally:
        running.discard(id(request))


routes = [
    Route("/session/v1/login-request", log_in, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
    Route("/state", lambda _: JSONResponse({"running": len(running), "login": logins[-1]})),
]
uvicorn.run(Starlette(routes=[*routes, *server.routes]), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
