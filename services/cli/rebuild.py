"""`joiner rebuild`."""

import asyncio
import os
from pathlib import Path

import asyncpg
import msgspec
import sqlalchemy as sa
import typer

from services.api.projections import PROJECTIONS
from services.api.rebuilding import rebuild
from services.cli.stack.state import SUMMARY_FILE
from shared.events.database import Database, HistoryLostError, StoreUnavailableError

_STATEMENT_SECONDS = 600


class _Summary(msgspec.Struct):
    database_url: str


def run_rebuild(state_dir: Path | None) -> int:
    try:
        counts = asyncio.run(_rebuild(_database_url(state_dir)))
    except HistoryLostError:
        typer.echo(
            "Cannot rebuild: this database has no event log of this release. Start the services first.", err=True
        )
        return 1
    except (StoreUnavailableError, asyncpg.PostgresError, sa.exc.DBAPIError, ValueError) as error:
        typer.echo(f"Cannot rebuild: {getattr(error, 'orig', error)}", err=True)
        return 1
    for table, (removed, added) in counts.items():
        typer.echo(f"{table}: {f'rows removed: {removed}, added: {added}' if removed or added else 'matched the log'}")
    return 0


def _database_url(state_dir: Path | None) -> str:
    if state_dir:
        try:
            return msgspec.json.decode((state_dir / SUMMARY_FILE).read_bytes(), type=_Summary).database_url
        except (OSError, msgspec.DecodeError) as error:
            raise typer.BadParameter(f"found no running stack in {state_dir}: {error}") from error
    url = os.environ.get("DATABASE_URL", "")
    if not url.startswith(("postgresql://", "postgres://")):
        raise typer.BadParameter("give --state-dir, or set DATABASE_URL to postgresql://...")
    return url


async def _rebuild(url: str) -> dict[str, tuple[int, int]]:
    database = Database(url, _STATEMENT_SECONDS)
    try:
        return await rebuild(database, PROJECTIONS)
    finally:
        await database.close()
