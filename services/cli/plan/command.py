"""The command itself. It imports its machinery only when it runs, so that `joiner --help` stays quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


def plan(
    files: Annotated[
        list[Path],
        typer.Option(
            "--filename", "-f", metavar="PATH", help="A YAML or JSON file, a folder, or - for standard input."
        ),
    ],
    more_files: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="More of the same.")] = None,
    catalog: Annotated[Path | None, typer.Option(help="Instance types, in KWOK's JSON.", show_default="EC2's")] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="How to print the plan.")] = Output.TABLE,
) -> None:
    """Show the nodes that these manifests need, and what they cost. No cluster is touched.

    Exits with 0 if every pod is placed, 1 if some are not, and 2 on bad input.
    """
    from services.cli.plan.run import run_plan

    raise typer.Exit(run_plan([*files, *(more_files or ())], catalog, as_json=output is Output.JSON))
