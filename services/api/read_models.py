"""Keeps the tables that are derived from the log up to date."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from shared.events import types as ev
from shared.events.database import Database
from shared.events.log import PAGE_SIZE, Cursor, EventLog

_READ_CURSOR = sa.text("SELECT position, at FROM projections WHERE name = 'api'")
_SAVE_CURSOR = sa.text(
    """INSERT INTO projections VALUES ('api', :position, :at) ON CONFLICT (name)
    DO UPDATE SET position = excluded.position, at = excluded.at WHERE projections.position < excluded.position"""
)


@dataclass(frozen=True)
class Projection:
    """Its writes can be repeated, in any order, so replicas need no leader and a crash needs no care."""

    tables: tuple[str, ...]  # each has an indexed `stream` column, and its rows are pruned with that stream
    project: Callable[[Database, Sequence[ev.Recorded]], Awaitable[None]]


class ReadModels:
    def __init__(self, database: Database, projections: Sequence[Projection]) -> None:
        self._database, self._log, self._projections = database, EventLog(database), projections
        self._projecting = asyncio.Lock()
        self.tables = [table for each in projections for table in each.tables]

    async def catch_up(self) -> None:
        """Returns once the tables show all that was committed before the call."""
        async with self._projecting:
            while True:
                saved = await self._database.execute(_READ_CURSOR)
                # Pruning stays behind the saved cursor, so what is missing ahead of it never had rows.
                if page := await self._log.read_after(Cursor(*saved[0]) if saved else Cursor(), despite_pruning=True):
                    for each in self._projections:
                        await each.project(self._database, page)
                    await self._database.execute(_SAVE_CURSOR, position=page[-1].position, at=page[-1].at)
                if len(page) < PAGE_SIZE:
                    return
