"""The read model of cost by the hour, and how long the jobs that record only changes vouch for their last record."""

from alembic import op

revision = "0005"
down_revision = "0004"

_STATEMENTS = (
    """CREATE TABLE cost_hours (
        hour timestamptz PRIMARY KEY,
        stream text NOT NULL,
        position bigint NOT NULL,
        stretch bytea NOT NULL
    )""",
    "CREATE INDEX ON cost_hours (stream)",
    "CREATE TABLE vouchers (event_type text PRIMARY KEY, until timestamptz NOT NULL)",
    "DELETE FROM projections",  # so that the new table is filled from the start of the log
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
