"""The `aavalid` command."""

import sys
import traceback
from typing import Annotated

import typer

from aavalid.errors import AavalidError

COULD_NOT_RUN = 2

# Plain help starts faster than rich's, and never reads brackets as markup.
app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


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

    Exit codes: 0 nothing to act on, 1 a finding, 2 something could not be run.
    """


def main() -> None:
    try:
        app(prog_name="aavalid")
    except AavalidError as error:
        from aavalid.cli.output import note

        note(f"Error: {error}")
        sys.exit(COULD_NOT_RUN)
    except Exception:
        # Python's own exit code for a crash is 1, which here means a finding.
        traceback.print_exc()
        sys.exit(COULD_NOT_RUN)
