"""The read model of past nodes, and what searching and pruning the log need."""

from alembic import op

revision = "0004"
down_revision = "0003"

# Postgres's JSON operators refuse a document that has an escaped NUL anywhere.
_INPUTS_NAMED = r"""
CREATE FUNCTION inputs_named(data json) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF strpos(data::text, '"inputs"') = 0 THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(
        SELECT value FROM json_each_text(replace(data::text, '\u0000', '\u0020')::json -> 'provenance' -> 'inputs')
    );
END
$$"""

_PRUNE = """
CREATE FUNCTION prune_streams(wanted text[], before_position bigint, read_models text[])
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    doomed text[];
    digests text[];
    highest bigint;
    read_model text;
BEGIN
    -- A rebuild holds this one. It would bring back the rows of what is pruned under it.
    IF NOT pg_try_advisory_xact_lock(7468003) THEN
        RETURN NULL;
    END IF;
    -- The lock of appends: until the commit, no stream is reopened and no input is named again.
    PERFORM pg_advisory_xact_lock(7468002);
    before_position := least(before_position, coalesce((SELECT position FROM projections WHERE name = 'api'), 0));
    SELECT array_agg(name), max(last.position) INTO doomed, highest FROM unnest(wanted) AS name,
        LATERAL (SELECT position, closes FROM events WHERE stream = name ORDER BY version DESC LIMIT 1) AS last
        WHERE last.closes AND last.position < before_position;
    IF doomed IS NULL THEN
        RETURN 0;
    END IF;
    WITH gone AS (DELETE FROM events WHERE stream = ANY (doomed) RETURNING inputs)
        SELECT array_agg(DISTINCT digest) INTO digests FROM gone, unnest(gone.inputs) AS digest;
    DELETE FROM inputs WHERE digest = ANY (digests) AND NOT is_named(digest);
    FOREACH read_model IN ARRAY read_models LOOP
        EXECUTE 'DELETE FROM ' || quote_ident(read_model) || ' WHERE stream = ANY ($1)' USING doomed;
    END LOOP;
    UPDATE pruned SET position = greatest(position, highest);
    RETURN cardinality(doomed);
END
$$"""

_STATEMENTS = (
    _INPUTS_NAMED,
    "ALTER TABLE events ADD inputs text[] GENERATED ALWAYS AS (inputs_named(data)) STORED",
    "CREATE INDEX ON events USING gin (inputs) WITH (fastupdate = off) WHERE inputs IS NOT NULL",
    "CREATE INDEX ON events (type, position)",
    "CREATE INDEX ON events (at)",
    # The planner expects an early match, and would scan the whole log for an input that has none.
    """CREATE FUNCTION is_named(digest text) RETURNS boolean LANGUAGE sql SET enable_seqscan = off
        AS 'SELECT EXISTS (SELECT FROM events WHERE inputs IS NOT NULL AND inputs @> ARRAY[digest])'""",
    "CREATE TABLE pruned (position bigint NOT NULL)",  # one row: the highest that has been pruned
    "INSERT INTO pruned VALUES (0)",
    _PRUNE,
    """CREATE TABLE node_spans (
        stream text NOT NULL,
        opened_position bigint NOT NULL,
        position bigint NOT NULL,
        claim text NOT NULL,
        node text,
        nodepool text NOT NULL,
        instance_type text,
        zone text,
        capacity_type text,
        usd_per_hour double precision,
        decision text,
        started_at timestamptz NOT NULL,
        ended_at timestamptz,
        PRIMARY KEY (stream, opened_position)
    )""",
    "CREATE INDEX ON node_spans USING gist (tstzrange(started_at, ended_at))",
    "DELETE FROM projections",  # so that the new table is filled from the start of the log
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
