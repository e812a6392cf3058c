"""The read models behind "why?"."""

from alembic import op

revision = "0003"
down_revision = "0002"

_STATEMENTS = (
    """CREATE TABLE mentions (
        topic text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        position bigint NOT NULL,
        stream text NOT NULL,
        PRIMARY KEY (topic, name, position)
    )""",
    "CREATE INDEX ON mentions (stream)",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
