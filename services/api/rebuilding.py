"""Builds the read models afresh beside the live ones, then corrects those in one transaction."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from services.api.read_models import Projection, ReadModels
from shared.events.database import Database

_REBUILD_LOCK = 7_468_003  # see prune_streams


async def rebuild(database: Database, projections: Sequence[Projection]) -> dict[str, tuple[int, int]]:
    """Returns, for each table, how many wrong rows were removed and how many right ones were added."""
    async with database.session() as session:

        async def run(statement: str) -> Sequence[sa.Row[Any]]:
            return await session.execute(sa.text(statement))

        afresh = ReadModels(session, projections)
        [(schema,)] = await run("SELECT quote_ident(current_schema())")
        live = {table: f"{schema}.{table}" for table in (*afresh.tables, "projections")}
        await run(f"SELECT pg_advisory_lock({_REBUILD_LOCK})")
        for table in live:  # in this session, a temporary table hides its namesake
            await run(f"CREATE TEMPORARY TABLE {table} (LIKE {live[table]} INCLUDING ALL)")
        await afresh.catch_up()
        await run(f"ANALYZE {', '.join(live)}")

        await run("SET idle_in_transaction_session_timeout = '10s'")  # a frozen rebuild must not hold api up
        await run("BEGIN")
        await run(f"LOCK {', '.join(live.values())} IN EXCLUSIVE MODE")  # they can still be read
        await afresh.catch_up()  # now it has all that any replica has projected
        counts = {}
        for table in live:
            wrong = f"DELETE FROM {live[table]} AS this WHERE {_not_in(f'pg_temp.{table}')}"
            missing = f"INSERT INTO {live[table]} SELECT * FROM pg_temp.{table} AS this WHERE {_not_in(live[table])}"
            removed, added = [
                await run(f"WITH changed AS ({each} RETURNING 1) SELECT count(*) FROM changed")
                for each in (wrong, missing)
            ]
            counts[table] = removed[0][0], added[0][0]
        await run("COMMIT")
    return {table: counts[table] for table in afresh.tables}


def _not_in(table: str) -> str:
    """As text, since some types, json among them, have no equality."""
    return f"NOT EXISTS (SELECT FROM {table} AS other WHERE other::text = this::text)"
