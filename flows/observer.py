"""Lets a command follow a flow, whose parameters can't hold a function and whose result needs a live server."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import UUID

if TYPE_CHECKING:
    from aavalid.commands.outcome import Outcome
    from aavalid.model.catalog import Catalog

Advance = Callable[[], None]


@dataclass
class Observer:
    progress_bar: Callable[[str, int | None], AbstractContextManager[Advance]] = lambda description, total: nullcontext(
        lambda: None
    )
    log_progress: Callable[[str], None] = lambda line: None
    on_server_lost: Callable[[], None] = lambda: None
    """May end the process, once `outcome` is set. Prefect would retry four more requests before the flow returned."""
    catalog: "Catalog | None" = None
    """The catalog that the command has loaded, since a large one takes seconds to load again."""
    outcome: "Outcome | None" = None
    last_task_run: UUID | None = None


observing: ContextVar[Observer] = ContextVar("observing")


def observer() -> Observer:
    """A deployment's run has no command, and gets an observer that does nothing."""
    return observing.get(Observer())
