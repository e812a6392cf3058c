"""The command itself. It imports its machinery only when it runs, so that `joiner --help` stays quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Output(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"


class PreferencePolicy(StrEnum):
    RESPECT = "Respect"
    IGNORE = "Ignore"


class MinValuesPolicy(StrEnum):
    STRICT = "Strict"
    BEST_EFFORT = "BestEffort"


def plan(
    files: Annotated[
        list[Path],
        typer.Option(
            "--filename", "-f", metavar="PATH", help="A YAML or JSON file, a folder, or - for standard input."
        ),
    ],
    more_files: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="More of the same.")] = None,
    catalog: Annotated[Path | None, typer.Option(help="Instance types, in KWOK's JSON.", show_default="EC2's")] = None,
    output: Annotated[
        Output, typer.Option("--output", "-o", help="wide lists each node with its pods.")
    ] = Output.TABLE,
    preference_policy: Annotated[
        PreferencePolicy, typer.Option(case_sensitive=False, help="Whether pods' soft rules steer purchases.")
    ] = PreferencePolicy.RESPECT,
    min_values_policy: Annotated[
        MinValuesPolicy, typer.Option(case_sensitive=False, help="Whether a pool's minValues may be relaxed.")
    ] = MinValuesPolicy.STRICT,
    scheduler_config: Annotated[
        Path | None, typer.Option(help="A file with kube-scheduler's default spread, as in SCHEDULER_CONFIG.")
    ] = None,
) -> None:
    """Show the nodes that these manifests need, and what they cost. No cluster is touched.

    Exits with 0 if every pod is placed, 1 if some are not, and 2 on bad input.
    """
    from services.cli.plan.run import Options, run_plan

    options = Options(catalog, scheduler_config, preference_policy.value, min_values_policy.value, output.value)
    raise typer.Exit(run_plan([*files, *(more_files or ())], options))
