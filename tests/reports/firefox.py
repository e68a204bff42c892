"""Drives a distribution's own Firefox, which Playwright can't, over WebDriver BiDi."""

import json
import os
import socket
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.flows.processes import background, eventually, free_port, is_listening, require


@contextmanager
def firefox(folder, viewport):
    """Gives a function that opens an address, and returns the value of a script there."""
    require(["firefox-esr", "--version"], "firefox-esr is not on PATH")
    port = free_port()
    command = ["firefox-esr", "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", port]
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))  # the proxy, so that the browser's own services reach nothing
        proxy = {"type": 1, "socks": "127.0.0.1", "socks_port": dead_end.getsockname()[1], "failover_direct": False}
        preferences = {f"network.proxy.{name}": value for name, value in proxy.items()} | {"network.dns.disabled": True}
        (folder / "user.js").write_text(
            "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in preferences.items())
        )
        with background(command, folder / "firefox.log", env=os.environ | {"HOME": str(folder)}):
            eventually(lambda: is_listening(port))
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as link:

                def ask(method, **params):
                    link.send(json.dumps({"id": 1, "method": method, "params": params}))
                    answer = json.loads(link.recv(timeout=120))
                    assert answer["type"] == "success", answer
                    return answer["result"]

                def look(address, script):
                    ask("browsingContext.navigate", context=tab, url=address, wait="complete")
                    return ask("script.evaluate", expression=script, target={"context": tab}, awaitPromise=False)[
                        "result"
                    ]["value"]

                ask("session.new", capabilities={})
                tab = ask("browsingContext.create", type="tab")["context"]
                ask("browsingContext.setViewport", context=tab, viewport=viewport)
                yield look
