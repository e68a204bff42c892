"""News for people, as alerts, and for automations, as Prefect events."""

import asyncio
from functools import partial
from uuid import UUID, uuid5

from prefect import task
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.events import emit_event
from prefect.runtime import flow_run

from aavalid.alerts.message import Message
from aavalid.errors import AavalidError
from aavalid.history.store import History
from aavalid.messages.wording import sentence
from aavalid.model.catalog import Catalog
from aavalid.model.tracked import TrackedResult
from aavalid.tasks.payload import Payload


@task(name="notify", task_run_name="notify", persist_result=False)
def notify_owners(news: Payload[tuple[Catalog, list[TrackedResult]]], history: History) -> list[str]:
    """Gives the deliveries that failed."""
    catalog, flagged = news.contents
    for result in flagged:
        _emit(catalog, result)
    if not any(channels.urls or channels.blocks for channels in catalog.alerts.by_owner.values()):
        return []
    from aavalid.alerts.dispatch import send_news  # Apprise is slow to import

    blocks = [block for channels in catalog.alerts.by_owner.values() for block in channels.blocks]
    return send_news(catalog, history, {block: partial(_send_through, block) for block in blocks}).failures


def _emit(catalog: Catalog, result: TrackedResult) -> None:
    event = "worsened" if result.worsened else "regressed" if result.change == "regressed" else "new-and-broken"
    emit_event(
        f"aavalid.metric.{event}",
        resource={
            "prefect.resource.id": f"aavalid.metric.{result.metric}",
            "prefect.resource.name": result.metric,
            "aavalid.split": result.split,
            "aavalid.owner": catalog.metrics[result.catalog_metric].owner or "",
        },
        # The server keeps one event per ID, so a retry adds none.
        id=uuid5(UUID(flow_run.id), f"{result.metric} at {result.split}"),
        payload=result.to_dict() | {"summary": sentence(result), "histograms": None},
    )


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
