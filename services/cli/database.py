"""For the commands that speak to Postgres itself."""

import os
from pathlib import Path

import typer

from services.cli.stack.errors import StackError
from services.cli.stack.state import published


def database_url(state_dir: Path | None) -> str:
    if state_dir:
        try:
            return published(state_dir, "database_url")[0]
        except StackError as error:
            raise typer.BadParameter(str(error)) from error
    url = os.environ.get("DATABASE_URL", "")
    if not url.startswith(("postgresql://", "postgres://")):
        raise typer.BadParameter("give --state-dir, or set DATABASE_URL to postgresql://...")
    return url
