"""The read model of decisions. All of it can be rebuilt from the events."""

from alembic import op

revision = "0002"
down_revision = "0001"

_STATEMENTS = (
    """CREATE TABLE decisions (
        id text PRIMARY KEY,
        stream text NOT NULL UNIQUE,
        position bigint NOT NULL UNIQUE,
        at timestamptz NOT NULL,
        kind text NOT NULL,
        status text NOT NULL,
        status_position bigint NOT NULL,
        summary text NOT NULL,
        usd_per_hour double precision,
        nodepools text[] NOT NULL,
        nodeclaims text[] NOT NULL
    )""",
    "CREATE INDEX ON decisions (kind, position)",
    "CREATE INDEX ON decisions (status, position)",
    "CREATE INDEX ON decisions (at, position)",
    "CREATE TABLE projections (name text PRIMARY KEY, position bigint NOT NULL, at timestamptz NOT NULL)",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
