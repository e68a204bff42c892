"""What a Prefect server has on record."""

from dataclasses import dataclass

import httpx

from tests.flows.processes import eventually


@dataclass
class Server:
    url: str

    def read(self, collection, **filters):
        return httpx.post(f"{self.url}/{collection}/filter", json=filters, timeout=60).raise_for_status().json()

    def last_run(self):
        ours = {"deployment_id": {"is_null_": True}}
        return self.read("flow_runs", flow_runs=ours, sort="START_TIME_DESC", limit=1)[0]

    def finished_run(self, deployment, **filters):
        ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}} | filters
        return eventually(
            lambda: self.read("flow_runs", deployments={"name": {"any_": [deployment]}}, flow_runs=ended)
        )[0]

    def task_runs(self, run):
        """Task runs are recorded in order, and `summarise` is the last."""

        def recorded():
            tasks = self.read("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
            states = {task["name"]: task["state_type"] for task in tasks}
            return states.get("summarise") == "COMPLETED" and states

        return eventually(recorded)

    def summary(self, run):
        [artifact] = self.read("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
        return artifact["data"]

    def events(self, run):
        """Our own events. Like task runs they are recorded in order, so the last task's event is waited for."""

        def of_kind(prefix):
            wanted = {"event": {"prefix": [prefix]}, "related": {"id": [f"prefect.flow-run.{run['id']}"]}}
            return self.read("events", filter=wanted)["events"]

        completed = "prefect.task-run.Completed"
        eventually(lambda: "summarise" in [event["resource"]["prefect.resource.name"] for event in of_kind(completed)])
        return of_kind("aavalid.")
