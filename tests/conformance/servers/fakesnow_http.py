"""fakesnow's server, with what it lacks: a master token, and cancelling. The one argument is the port."""

import gzip
import json
import re
import sys
from importlib import import_module

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

server = import_module("fakesnow.server")  # the package has a function of this name too
tokens, running, logins = [], set(), []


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
        server.sessions[tokens[int(cancel[1]) - 1]]._duck_conn.interrupt()
        return JSONResponse({"data": {"rowtype": [], "rowset": [], "queryResultFormat": "json"}, "success": True})
    running.add(id(request))
    try:
        return await server.query_request(request)
    finally:
        running.discard(id(request))


routes = [
    Route("/session/v1/login-request", log_in, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
    Route("/state", lambda _: JSONResponse({"running": len(running), "login": logins[-1]})),
]
uvicorn.run(Starlette(routes=[*routes, *server.routes]), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
