"""Reads GrowthBook's REST API. A list is returned whole, or not at all."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from aavalid.catalog.imports.compiled import Api, UnavailableError
from aavalid.catalog.imports.growthbook.replies import Item, Replies, uses_groups, uses_saved_filters

_PAGE_SIZE = 100  # The API's largest
_TIMEOUT_SECONDS = 30
_RATE_WINDOW_SECONDS = 60  # The API counts a token's requests by the minute, so no wait needs to be longer.

Value = TypeVar("Value")


@dataclass
class _TransientError(Exception):
    reason: str
    wait_seconds: float | None = None


class _Paging(BaseModel):
    total: int
    hasMore: bool  # noqa: N815


def read_api(api: Api, with_experiments: bool) -> Replies:
    """Raises UnavailableError."""
    headers = {"Authorization": f"Bearer {api.token.get_secret_value()}", "Accept": "application/json"}
    # Redirects are not followed, so the token goes to no other address.
    with httpx.Client(base_url=f"{api.url}/api/v1", headers=headers, timeout=_TIMEOUT_SECONDS) as http:
        client = _Client(http, api)
        replies: Replies = {"settings": client.get("/settings", "settings", dict)}
        for key, path in [
            ("dataSources", "/data-sources"),
            ("factTables", "/fact-tables"),
            ("factMetrics", "/fact-metrics"),
            ("metrics", "/metrics"),
        ]:
            replies[key] = client.get_all(path, key)
        # Filters cost a request for each table, so they are read only where a metric uses one.
        filtered = uses_saved_filters(replies["factMetrics"]) & {table["id"] for table in replies["factTables"]}
        replies["factTableFilters"] = [
            entry | {"factTableId": table}
            for table in sorted(filtered)
            for entry in client.get_all(f"/fact-tables/{quote(table, safe='')}/filters", "factTableFilters")
        ]
        if with_experiments:
            replies["experiments"] = client.get_all("/experiments", "experiments")
            if uses_groups(replies["experiments"]):
                replies["metricGroups"] = client.get("/metric-groups", "metricGroups", list)
    return replies


@dataclass
class _Client:
    http: httpx.Client
    api: Api
    _pause_seconds: float = 0
    """Before the next request, once the rate limit is used up."""

    def get(self, path: str, key: str, kind: type) -> Any:
        return self._retried(lambda: self._reply(path, key, kind, {}))[key]

    def get_all(self, path: str, key: str) -> list[Item]:
        return self._retried(lambda: self._pages(path, key))

    def _pages(self, path: str, key: str) -> list[Item]:
        """Pages overlap by one entry. An edit between two requests shifts the list, and would otherwise hide one."""
        entries: list[Item] = []
        totals = set()
        while True:
            overlap = entries[-1:]
            reply = self._page(path, key, len(entries) - len(overlap))
            page, paging = reply[key], self._paging(path, reply, key)
            totals.add(paging.total)
            if len(totals) > 1 or [entry["id"] for entry in page[: len(overlap)]] != [entry["id"] for entry in overlap]:
                raise _TransientError(f"its list {path} changed while it was read")
            entries += page[len(overlap) :]
            if not paging.hasMore or len(page) == len(overlap) or len(entries) > paging.total:
                break
        if paging.hasMore or not len(entries) == len({entry["id"] for entry in entries}) == paging.total:
            raise _TransientError(f"its list {path} gave {len(entries):,} of {paging.total:,} entries")
        return entries

    def _page(self, path: str, key: str, offset: int) -> Replies:
        return self._retried(lambda: self._reply(path, key, list, {"limit": _PAGE_SIZE, "offset": offset}))

    def _paging(self, path: str, reply: Replies, key: str) -> _Paging:
        if not all(isinstance(entry, dict) and isinstance(entry.get("id"), str) for entry in reply[key]):
            raise self._not_the_api(path)
        try:
            return _Paging.model_validate(reply)
        except ValidationError:
            raise self._not_the_api(path) from None

    def _reply(self, path: str, key: str, kind: type, query: dict[str, int]) -> Replies:
        """No message repeats the reply's text, in which a proxy could have echoed the token."""
        time.sleep(self._pause_seconds)
        self._pause_seconds = 0
        try:
            response = self.http.get(path, params=query)
        except httpx.RequestError as error:
            raise _TransientError(f"it can't be reached ({type(error).__name__})") from None
        status = response.status_code
        if status == httpx.codes.TOO_MANY_REQUESTS:
            raise _TransientError("its rate limit is used up", _seconds_to_reset(response))
        if response.is_server_error or status == httpx.codes.REQUEST_TIMEOUT:
            raise _TransientError(f"it answered {path} with status {status}")
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise self._unavailable(
                f"it refused the token for {path} (status {status}); create a read-only API key in its settings"
            )
        if not response.is_success:
            raise self._not_the_api(path, f"status {status}")
        if response.headers.get("RateLimit-Remaining") == "0":
            self._pause_seconds = _seconds_to_reset(response)
        try:
            reply = response.json()
        except ValueError:
            reply = None
        if not (isinstance(reply, dict) and isinstance(reply.get(key), kind)):
            raise self._not_the_api(path)
        return reply

    def _retried(self, attempt: Callable[[], Value]) -> Value:
        attempts = self.api.retries + 1
        retrying = Retrying(
            stop=stop_after_attempt(attempts), wait=_wait, retry=retry_if_exception_type(_TransientError), reraise=True
        )
        try:
            return retrying(attempt)
        except _TransientError as error:
            raise self._unavailable(error.reason + (f", in {attempts} tries" if attempts > 1 else "")) from None

    def _not_the_api(self, path: str, answer: str = "something other than its JSON") -> UnavailableError:
        return self._unavailable(
            f"it answered {path} with {answer}; check the token, and that `url` is the API's host, "
            "such as https://api.growthbook.io, and not the app's"
        )

    def _unavailable(self, reason: str) -> UnavailableError:
        return UnavailableError(f"nothing was read from GrowthBook at {self.api.url}, since {reason}")


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.wait_seconds if isinstance(error, _TransientError) else None
    return min(2.0 ** (state.attempt_number - 1), _RATE_WINDOW_SECONDS) if asked is None else asked


def _seconds_to_reset(response: httpx.Response) -> float:
    given = response.headers.get("Retry-After") or response.headers.get("RateLimit-Reset", "")
    return min(int(given), _RATE_WINDOW_SECONDS) if given.isdecimal() else _RATE_WINDOW_SECONDS
