# Starts Postgres with the given options. The role `joiner` owns its database, is no superuser, and has $PASSWORD.
set -eu

# After a crash, the lock file names the old server's PID. In a container that is 1, which this shell now has.
export PG_GRANDPARENT_PID=$$

sql() { postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null; }

if [ ! -d "$PGDATA" ]; then
  # Under another name, so that an interrupted start leaves no half-made database.
  rm -rf "$PGDATA.draft"
  initdb --pgdata "$PGDATA.draft" --username postgres --auth reject --encoding UTF8 --locale C
  printf 'CREATE ROLE joiner LOGIN\nCREATE DATABASE joiner OWNER joiner\n' | sql "$PGDATA.draft"
  mv "$PGDATA.draft" "$PGDATA"
fi
chmod 700 "$PGDATA"  # the kubelet opens a volume to its group at each mount

# At every start, as a disk can outlive its Secret.
printf "ALTER ROLE joiner PASSWORD '%s'\n" "$(printf %s "$PASSWORD" | sed "s/'/''/g")" | sql "$PGDATA"

exec postgres "$@"
