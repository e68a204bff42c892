"""The deployments of prefect.yaml, served by one process with no work pool."""

from prefect import serve
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from aavalid.flows.nightly import validate_metrics
from aavalid.model.catalog import Catalog


def serve_catalog(catalog: Catalog, prefix: str) -> None:
    deployments = [
        RunnerDeployment.from_flow(
            validate_metrics,
            name=prefix + name,
            schedule=schedule,
            parameters={"catalog": str(catalog.path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for name, schedule in (("nightly", Cron(catalog.schedule, timezone="UTC")), ("on-demand", None))
    ]
    # The schedule stays on while nothing serves it, so a night that was missed is checked late, not never.
    serve(*deployments, limit=1, pause_on_shutdown=False)
