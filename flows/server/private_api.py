"""Every use of what Prefect doesn't promise to keep. pyproject.toml bounds its version, and a test watches these."""

import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

_MOST_HELD = 250


def send_backlog(timeout_seconds: float = 60) -> None:
    """Prefect would send its last events and logs at exit, when a server of our own is gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=timeout_seconds)
    APILogWorker.drain_all(timeout=timeout_seconds)


def set_client_retries(retries: int) -> int:
    """Reaches every thread, and requests that are already under way. Returns the number that it replaced."""
    from prefect.settings import get_current_settings

    client = get_current_settings().client
    before, client.max_retries = client.max_retries, retries
    return before


@contextmanager
def only_outcomes_of_tasks() -> Iterator[None]:
    """Nobody watches a command's own server, so it is not told that a task is pending or running.

    A task's last event holds its whole record, times included. So its log need not say that it completed, either.
    """
    from prefect import task_engine

    emit = vars(task_engine)["emit_task_run_state_change_event"]

    def emit_outcome(**change: Any) -> Any:
        return None if change["validated_state"].name in ("Pending", "Running") else emit(**change)

    def keep_completion_local(record: logging.LogRecord) -> bool:
        if record.msg == "Finished in state Completed()":
            record.send_to_api = False
        return True

    logger = logging.getLogger("prefect.task_runs")
    vars(task_engine)["emit_task_run_state_change_event"] = emit_outcome
    logger.addFilter(keep_completion_local)
    try:
        yield
    finally:
        vars(task_engine)["emit_task_run_state_change_event"] = emit
        logger.removeFilter(keep_completion_local)


def record_tasks_in_bulk() -> None:
    """In the server. A write costs as much as ten records, so metrics' tasks wait for a task of another kind.

    A run waits for its last record, and Prefect's setting for that wait takes only whole seconds.
    """
    from prefect.server.services import task_run_recorder

    consumer = vars(task_run_recorder)["consumer"]

    @asynccontextmanager
    async def patient_consumer(**options: Any) -> AsyncIterator[Any]:
        held: deque[Any] = deque()
        # A batch is one statement, and SQLite limits its parameters.
        async with consumer(**options | {"write_batch_size": 4 * _MOST_HELD, "flush_every": 0.05}) as record:

            async def pass_on() -> None:
                while held:
                    await record(held.popleft())

            async def hold(message: Any) -> None:
                held.append(message)
                name = json.loads(message.data)["resource"].get("prefect.resource.name", "")
                if len(held) >= _MOST_HELD or not name.startswith("simulate"):
                    await pass_on()

            try:
                yield hold
            finally:
                await pass_on()

    vars(task_run_recorder)["consumer"] = patient_consumer


def keep_completions_once() -> None:
    """In the server. A completed task has its own record, so its event is not stored beside it."""
    from prefect.server.events.services import event_persister

    write = vars(event_persister)["write_events"]
    vars(event_persister)["write_events"] = lambda session, events: write(
        session, [event for event in events if event.event != "prefect.task-run.Completed"]
    )


def put_routes_of_runs_first() -> None:
    """In the server. FastAPI builds a group of routes when a request first has to be matched against it."""
    from prefect.server.api import server

    used = ("/flows", "/flow_runs", "/task_runs", "/logs", "/artifacts", "/events", "/csrf-token", "/admin")
    vars(server)["API_ROUTERS"] = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in used)


async def skip_triggers_without_automations() -> None:
    """In the server, before it starts. The service builds a second app, and parses every event."""
    from prefect.server.database import provide_database_interface
    from prefect.settings import get_current_settings
    from sqlalchemy import inspect, select

    database = provide_database_interface()
    async with (await database.engine()).connect() as connection:
        is_created = await connection.run_sync(lambda plain: inspect(plain).has_table("automation"))
        if not (is_created and await connection.scalar(select(database.Automation.id).limit(1))):
            get_current_settings().server.services.triggers.enabled = False
