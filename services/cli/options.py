"""Options of the commands that ask the REST API. `Client.find` takes the first three."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

_PANEL = "Where to ask"

StackOption = Annotated[
    Path | None,
    typer.Option("--state-dir", file_okay=False, help="The local stack that runs here.", rich_help_panel=_PANEL),
]
ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server", metavar="URL", help="The REST API.", show_default="$JOINER_SERVER", rich_help_panel=_PANEL
    ),
]
TokenOption = Annotated[
    str | None, typer.Option("--token", help="Its token.", show_default="$JOINER_TOKEN", rich_help_panel=_PANEL)
]


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="json is what the API returns.")]
