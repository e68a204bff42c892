"""The commands that run flows.

Each checks its arguments while Prefect's server starts, so that a mistake is reported at once.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption, JsonOption, date_option

if TYPE_CHECKING:
    from aavalid.commands.outcome import Outcome
    from aavalid.model.catalog import Catalog

MetricsOption = Annotated[
    list[str] | None, typer.Option("--metric", metavar="NAME", help="Check only this metric. Can be repeated.")
]
NewHistoryOption = Annotated[
    bool,
    typer.Option(
        "--new-history", help="If the history is gone, start an empty one. That replaces its last good copy and report."
    ),
]


def run(
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
    metrics: MetricsOption = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="A trial: store, render and send nothing.")] = False,
    changed: Annotated[
        bool,
        typer.Option(
            "--changed",
            help="Check only the metrics that are new, or whose definition, splits or segments differ from the "
            "history's. With --no-store, this is a gate for pull requests.",
        ),
    ] = False,
    new_history: NewHistoryOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check the catalog's metrics, store the results, render the report and send the news."""
    with _flows(as_json) as run_flow:
        from aavalid.catalog.loading import load_catalog
        from aavalid.cli.output import note
        from aavalid.commands.outcome import Outcome
        from aavalid.flows.dates import refuse_future, refuse_undated_sources, today
        from aavalid.history.outage import load_for_night
        from aavalid.messages.formats import counted
        from aavalid.messages.remedy_settings import local_command
        from aavalid.model.catalog import select_metrics

        catalog = (load_catalog if no_store or changed else load_for_night)(catalog_path)
        names = select_metrics(catalog, metrics)
        if as_of:
            refuse_future(as_of)
            if as_of < today() and not no_store:
                refuse_undated_sources(catalog, names)
        if catalog.unsupported and not metrics:
            lint = local_command("lint", catalog.path)
            note(f"{counted(len(catalog.unsupported), 'imported metric')} can't be checked; `{lint}` says why.")
        if changed and not (metrics := _changed(catalog, names, new_history)):
            outcome = Outcome()
        else:
            parameters = {"metrics": metrics, "as_of": as_of, "store": not no_store, "new_history": new_history}
            outcome = run_flow("nightly.validate_metrics", catalog, **parameters)
    _finish(outcome, as_json, catalog.path)


def _changed(catalog: "Catalog", names: list[str], new_history: bool) -> list[str]:
    from aavalid.cli.output import note
    from aavalid.history.store import History

    history = History(catalog, may_start_anew=new_history)
    if not history.exists():
        note(f"There is no history at {catalog.history} yet, so every metric is checked.")
        return names
    changed = [name for name in history.changed_metrics() if name in names]
    note(f"Changed since the history's last check: {', '.join(changed) or 'no metric'}.")
    return changed


def backfill(
    first: Annotated[date, date_option("--from", "The first as-of date.")],
    last: Annotated[date, date_option("--to", "The last as-of date, included.")],
    every: Annotated[Literal["day", "week", "month"], typer.Option(help="The step between dates.")] = "day",
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    metrics: MetricsOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Check again what history already has.")] = False,
    new_history: NewHistoryOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check past dates, filling the gaps in history. Sends no alerts."""
    with _flows(as_json) as run_flow:
        from aavalid.catalog.loading import load_catalog
        from aavalid.flows.dates import dates_between, refuse_undated_sources
        from aavalid.model.catalog import select_metrics

        catalog = load_catalog(catalog_path)
        names = select_metrics(catalog, metrics or [])
        refuse_undated_sources(catalog, names)
        dates = dates_between(first, last, every)
        span = {"first": first, "last": last, "every": every}
        choices = {"metrics": metrics, "replace": replace, "new_history": new_history}
        outcome = run_flow("backfill.backfill_metrics", catalog, **choices, **span)
    if as_json and not outcome.problems:
        from aavalid.commands.outcome import laid_over
        from aavalid.history.store import History

        outcome.results = laid_over(History(catalog).results(dates, names), outcome.unchecked)
    _finish(outcome, as_json, catalog.path)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the demo is built.")] = Path("demo"),
) -> None:
    """Build a small generated shop, check its past nights, and print the report's path."""
    with _flows(as_json=False) as run_flow:
        from aavalid.catalog.loading import load_catalog
        from aavalid.cli.output import note, show, write
        from aavalid.commands.demo.shop import build_demo

        shop = build_demo(folder)
        note(f"Checking a generated shop from {shop.first} to {shop.last}.")
        span = {"first": shop.first, "last": shop.last}
        outcome = run_flow("backfill.backfill_metrics", load_catalog(shop.catalog_path), new_history=True, **span)
    if outcome.exit_code == 2:
        _finish(outcome, False, shop.catalog_path)
    last_night = [result for result in outcome.results if result.as_of == shop.last]
    show(last_night, as_json=False, only_news=True, catalog=shop.catalog_path)
    write(f"\nOpen the report:\n{outcome.report}\n")


def serve(
    catalog_path: CatalogOption = DEFAULT_CATALOG,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="With no Prefect server configured, start one on this local port.")
    ] = 4200,
    name: Annotated[
        str | None, typer.Option(help="Goes before the deployments' names, to serve several catalogs on one server.")
    ] = None,
) -> None:
    """Run the catalog's nightly schedule, and take on-demand runs, until stopped."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.output import note
    from aavalid.flows.server.starting import prefect_server

    catalog = load_catalog(catalog_path)
    with prefect_server(port, schedules=True) as connect:
        from aavalid.flows.serving import serve_catalog

        if own_url := connect():
            note(f"Started a Prefect server. To reach it from another shell: export PREFECT_API_URL={own_url}")
        note(f"The nightly run's schedule is {catalog.schedule}, in UTC.")
        serve_catalog(catalog, prefix=f"{name}-" if name else "")


@contextmanager
def _flows(as_json: bool) -> Iterator[Callable[..., "Outcome"]]:
    """Starts any server that is needed, and gives a function that runs a flow on it."""
    from aavalid.flows.observer import Observer
    from aavalid.flows.runtime import flow_runner
    from aavalid.flows.server.health import ServerLostError

    stdout = sys.stdout

    def leave() -> None:
        if (outcome := observer.outcome) and observer.catalog:
            outcome.problems.append(str(ServerLostError()))
            with redirect_stdout(stdout):
                _print(outcome, as_json, observer.catalog.path)
            os._exit(outcome.exit_code)

    observer = Observer(on_server_lost=leave)

    def run_flow(flow: str, catalog: "Catalog", **parameters: Any) -> "Outcome":
        from aavalid.cli.output import log_progress, progress, stdout_kept_clean

        observer.progress_bar, observer.log_progress, observer.catalog = progress, log_progress, catalog
        with stdout_kept_clean():
            runner(f"aavalid.flows.{flow}", observer, {"catalog": str(catalog.path), **parameters})
        assert observer.outcome
        return observer.outcome

    try:
        with flow_runner() as runner:
            yield run_flow
    except ServerLostError:
        leave()
        raise


def _finish(outcome: "Outcome", as_json: bool, catalog_path: Path) -> NoReturn:
    _print(outcome, as_json, catalog_path)
    raise typer.Exit(outcome.exit_code)


def _print(outcome: "Outcome", as_json: bool, catalog_path: Path) -> None:
    from aavalid.cli.experiment_output import show_experiments, show_headlines
    from aavalid.cli.output import note, show

    has_report = outcome.report is not None
    show(outcome.results, as_json, only_news=has_report, catalog=catalog_path, experiments=outcome.experiments)
    if not as_json:
        (show_headlines if has_report else show_experiments)(outcome.experiments)
    for problem in outcome.problems:
        note(f"Error: {problem}")
    if outcome.report:
        note(f"Report: {outcome.report}")
