"""What flows/server/private_api.py relies on. These fail when a new Prefect changes it."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from prefect import flow, task
from prefect.events import emit_event
from prefect.events.worker import EventsWorker
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES

from aavalid.flows.server.private_api import only_outcomes_of_tasks, send_backlog, set_client_retries
from tests.flows.processes import eventually


def test_the_backlog_is_sent_and_its_worker_stopped(server):
    name = f"test.{uuid4()}"
    emit_event(name, {"prefect.resource.id": name})
    worker = EventsWorker.instance()
    send_backlog()
    assert EventsWorker.instance() is not worker
    assert eventually(lambda: server.read("events", filter={"event": {"name": [name]}})["events"])


def test_a_task_sends_only_its_retries_and_its_outcome_until_the_context_ends(server):
    @task(retries=1)
    def failing():
        raise ValueError("on purpose")

    @flow
    def states_on_record():
        run = failing(return_state=True).state_details.task_run_id

        def ended():
            # Events are stored in the order in which they are sent. A task's states are not.
            own = {"resource": {"id": [f"prefect.task-run.{run}"]}, "order": "ASC"}
            names = [each["event"].rpartition(".")[2] for each in server.read("events", filter=own)["events"]]
            return "Failed" in names and names

        return eventually(ended)

    with only_outcomes_of_tasks():
        assert states_on_record() == ["Retrying", "Failed"]
    assert states_on_record() == ["Pending", "Running", "Retrying", "Failed"]


def test_the_number_of_retries_reaches_the_setting_that_other_threads_clients_read(server):
    before = set_client_retries(0)
    with ThreadPoolExecutor() as other_thread:
        assert other_thread.submit(PREFECT_CLIENT_MAX_RETRIES.value).result() == 0
    assert (before > 0, set_client_retries(before)) == (True, 0)
