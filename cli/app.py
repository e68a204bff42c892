"""The `aavalid` command."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from aavalid.cli.check import check
from aavalid.cli.experiments import experiments
from aavalid.cli.explain import explain
from aavalid.cli.fix import fix
from aavalid.cli.init import init
from aavalid.cli.pipeline import backfill, demo, run, serve
from aavalid.cli.plan import plan
from aavalid.cli.setup import lint, schema
from aavalid.cli.stored import copy, prune, report
from aavalid.errors import AavalidError

COULD_NOT_RUN = 2


class _Commands(TyperGroup):
    """Python and typer end a crash with exit code 1, which here means that a metric is broken."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.TyperException):
            raise
        except AavalidError as error:
            from aavalid.cli.output import note

            note(f"Error: {error}")
        except (Exception, SystemExit):
            traceback.print_exc()
        raise typer.Exit(COULD_NOT_RUN)


# Plain help starts faster than rich's, and never reads brackets as markup.
app = typer.Typer(cls=_Commands, add_completion=False, no_args_is_help=True, rich_markup_mode=None)
for command in (demo, check, init, lint, run, experiments, backfill, report, explain, fix, plan, serve, prune):
    app.command()(command)
app.command("copy-history")(copy)
app.command()(schema)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"aavalid {version('aavalid')}")
        raise typer.Exit


@app.callback()
def _aavalid(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the A/B test metrics whose p-values can't be trusted.

    Exit codes: 0 nothing to act on, 1 something to act on, 2 something could not be run.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a letter of a name
    # Imports make a million objects that never become garbage. Walking them takes a fifth of a short command's time.
    if gc.get_threshold()[0]:
        gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app(prog_name="aavalid")
