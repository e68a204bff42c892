"""News for people, as alerts, and for automations, as Prefect events."""

import asyncio
import json
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from prefect import task
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.events import emit_event
from prefect.runtime import flow_run

from aavalid.alerts.message import Message
from aavalid.commands.outcome import Outcome
from aavalid.errors import AavalidError
from aavalid.history.store import History
from aavalid.messages import experiment_news
from aavalid.messages.wording import sentence
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload


@task(name="notify", task_run_name="notify", persist_result=False)
def notify_owners(news: Payload[tuple[Catalog, Outcome]], history: History) -> list[str]:
    """Gives the deliveries that failed."""
    catalog, outcome = news.contents
    for result in outcome.flagged:
        _emit_for_metric(catalog, result)
    for experiment in outcome.flagged_experiments:
        _emit_for_experiment(experiment)
    if not any(channels.urls or channels.blocks for channels in catalog.alerts.by_owner.values()):
        return []
    from aavalid.alerts.dispatch import send_news  # Apprise is slow to import

    blocks = [block for channels in catalog.alerts.by_owner.values() for block in channels.blocks]
    return send_news(catalog, history, {block: partial(_send_through, block) for block in blocks})


def _emit_for_metric(catalog: Catalog, result: TrackedResult) -> None:
    event = "worsened" if result.worsened else "regressed" if result.change == "regressed" else "new-and-broken"
    labels = {"aavalid.split": result.split, "aavalid.owner": catalog.metrics[result.catalog_metric].owner or ""}
    _emit("metric", result.metric, event, labels, result.to_dict() | {"summary": sentence(result), "histograms": None})


def _emit_for_experiment(experiment: ExperimentResult) -> None:
    """A whole scorecard could pass Prefect's limit on an event's size."""
    payload = replace(experiment, results=()).to_dict() | {
        "summary": experiment_news.headline(experiment),
        "results": [result.to_dict() | {"histograms": None} for result in experiment.false_results],
    }
    _emit("experiment", experiment.name, "in-doubt", {"aavalid.owner": experiment.owner or ""}, payload)


def _emit(kind: str, name: str, event: str, labels: dict[str, str], payload: dict[str, Any]) -> None:
    resource = {"prefect.resource.id": f"aavalid.{kind}.{name}", "prefect.resource.name": name, **labels}
    # The server keeps one event per ID, so a retry adds none.
    event_id = uuid5(UUID(flow_run.id), json.dumps(resource))
    emit_event(f"aavalid.{kind}.{event}", resource=resource, id=event_id, payload=payload)


def _send_through(block_name: str, message: Message) -> None:
    try:
        block = Block.load(block_name)
    except ValueError:
        raise AavalidError("the Prefect server has no such block; name one as type-slug/name") from None
    if not isinstance(block, NotificationBlock):
        raise AavalidError("it is not a notification block")
    with block.raise_on_failure():
        sending = block.notify(body=message.body, subject=message.title)
        if asyncio.iscoroutine(sending):  # Prefect's own blocks have sent by now, but a team's may be async only
            asyncio.run(sending)
