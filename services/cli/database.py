"""For the commands that speak to Postgres itself."""

import os
from pathlib import Path

import msgspec
import typer

from services.cli.stack.state import SUMMARY_FILE


class _Summary(msgspec.Struct):
    database_url: str


def database_url(state_dir: Path | None) -> str:
    if state_dir:
        try:
            return msgspec.json.decode((state_dir / SUMMARY_FILE).read_bytes(), type=_Summary).database_url
        except (OSError, msgspec.DecodeError) as error:
            raise typer.BadParameter(f"found no running stack in {state_dir}: {error}") from error
    url = os.environ.get("DATABASE_URL", "")
    if not url.startswith(("postgresql://", "postgres://")):
        raise typer.BadParameter("give --state-dir, or set DATABASE_URL to postgresql://...")
    return url
