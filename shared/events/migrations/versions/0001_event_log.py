"""The event log, the inputs of decisions, and the leases."""

from alembic import op

revision = "0001"
down_revision = None

_TABLES = (
    """CREATE TABLE leases (
        service text PRIMARY KEY,
        holder text NOT NULL,
        epoch bigint NOT NULL,
        expires_at timestamptz NOT NULL
    )""",
    # `json`, not `jsonb`: it keeps any text that users wrote, NUL included.
    """CREATE TABLE events (
        position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        stream text NOT NULL,
        version integer NOT NULL,
        type text NOT NULL,
        format smallint NOT NULL,
        at timestamptz NOT NULL,
        writer text NOT NULL,
        epoch bigint NOT NULL,
        gated boolean NOT NULL,
        closes boolean NOT NULL,
        data json NOT NULL,
        UNIQUE (stream, version)
    )""",
    "CREATE TABLE open_streams (stream text PRIMARY KEY, version integer NOT NULL)",
    "CREATE TABLE inputs (digest text PRIMARY KEY, zlib_json bytea NOT NULL)",
)

_APPEND = """
CREATE FUNCTION append_events(
    writer_service text, writer_epoch bigint, seen_position bigint, seen_at timestamptz, event_format smallint,
    streams text[], expected integer[], types text[], gates boolean[], closings boolean[], bodies text[],
    digests text[], blobs bytea[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    next_version integer;
BEGIN
    -- Held until the commit, so positions are in commit order and no event appears behind a reader.
    PERFORM pg_advisory_xact_lock(7468002);
    -- The row lock makes a takeover wait for this append, so the successor's fold includes it.
    PERFORM FROM leases WHERE service = writer_service AND epoch = writer_epoch FOR SHARE;
    IF NOT FOUND THEN
        RETURN 'deposed';
    END IF;
    IF seen_position > 0 AND NOT EXISTS (SELECT FROM events WHERE position = seen_position AND at = seen_at) THEN
        RETURN 'behind';
    END IF;
    IF true = ANY (gates) AND EXISTS (SELECT FROM events WHERE position > seen_position AND gated) THEN
        RETURN 'behind';
    END IF;
    IF EXISTS (
        SELECT FROM unnest(streams, expected) AS wanted (stream, version) LEFT JOIN open_streams USING (stream)
        WHERE wanted.version <> coalesce(open_streams.version, 0)
    ) THEN
        RETURN 'behind';
    END IF;

    FOR i IN 1 .. cardinality(streams) LOOP
        SELECT coalesce(max(version), 0) + 1 INTO next_version FROM events WHERE stream = streams[i];
        INSERT INTO events (stream, version, type, format, at, writer, epoch, gated, closes, data) VALUES (
            streams[i], next_version, types[i], event_format, clock_timestamp(), writer_service, writer_epoch,
            gates[i], closings[i], bodies[i]::json
        );
        IF closings[i] THEN
            DELETE FROM open_streams WHERE stream = streams[i];
        ELSE
            INSERT INTO open_streams VALUES (streams[i], next_version)
            ON CONFLICT (stream) DO UPDATE SET version = excluded.version;
        END IF;
    END LOOP;
    INSERT INTO inputs SELECT * FROM unnest(digests, blobs) ON CONFLICT DO NOTHING;
    NOTIFY events;
    RETURN 'appended';
END
$$"""


def upgrade() -> None:
    for statement in (*_TABLES, _APPEND):
        op.get_bind().exec_driver_sql(statement)
