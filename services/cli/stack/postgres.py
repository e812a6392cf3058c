"""A small PostgreSQL server."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from signal import SIGINT, SIGQUIT

from services.cli.stack.process import Command
from services.cli.stack.programs import postgres_user
from services.cli.stack.state import StateDir, write_private
from services.cli.stack.supervisor import LOOPBACK, Supervisor

ROLE = "joiner"
SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "max_connections": "100",
    "shared_buffers": "16MB",
    "maintenance_work_mem": "16MB",
    "dynamic_shared_memory_type": "mmap",  # nothing is left in /dev/shm after a crash
    "max_wal_size": "128MB",
    "min_wal_size": "32MB",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_logical_replication_workers": "0",
    "max_parallel_workers": "0",
    "autovacuum_max_workers": "1",
    "jit": "off",
}


class Postgres:
    def __init__(self, supervisor: Supervisor, state: StateDir, programs: Mapping[str, Path]) -> None:
        self._supervisor, self._programs = supervisor, programs
        self._home = state.folder("postgres")
        self._password = state.secret("postgres-password")
        self._user = postgres_user()
        self.port = supervisor.reserve_port()
        self.url = f"postgresql://{ROLE}:{self._password}@{LOOPBACK}:{self.port}/postgres"

    def launch(self) -> None:
        # Another user may be unable to walk the path to our folder, so on Linux it gets the folder already open.
        descriptor = self._supervisor.hold_open(self._home)
        home = Path(f"/proc/self/fd/{descriptor}") if self._user and sys.platform == "linux" else self._home
        command = Command(
            [],
            env={"LC_ALL": "C"},
            cwd=Path("/"),
            user=self._user,
            pass_fds=[descriptor],
            stop_signal=SIGINT,  # does not wait for clients to leave
            orphan_signal=SIGQUIT,  # unlike SIGKILL, takes the backends and the shared memory along
        )
        self._hand_over(self._home)
        if not (self._home / "data").exists():
            self._create_data(command, home)
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        argv = [str(self._programs["postgres"]), "-D", str(home / "data"), f"--port={self.port}", *settings]
        self._supervisor.launch("postgres", replace(command, argv=argv, ports={"sql": self.port}))

    def wait_until_ready(self) -> None:
        process = self._supervisor.processes["postgres"]
        self._supervisor.wait_until_ready(process, lambda: self._says_ready(process.pid))

    def _says_ready(self, pid: int | None) -> bool:
        """As pg_ctl does it: the server writes its id and, last, its status into a file."""
        try:
            words = (self._home / "data/postmaster.pid").read_bytes().split()
        except FileNotFoundError:
            return False
        return words[:1] == [str(pid).encode()] and words[-1] == b"ready"

    def _create_data(self, command: Command, home: Path) -> None:
        """Builds it under another name, so that an interrupted start leaves no half-made database."""
        shutil.rmtree(self._home / "draft", ignore_errors=True)
        self._hand_over(write_private(self._home / "password", self._password))
        argv = [
            str(self._programs["initdb"]),
            f"--pgdata={home / 'draft'}",
            f"--username={ROLE}",
            f"--pwfile={home / 'password'}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        self._supervisor.run("initdb", replace(command, argv=argv), failure="Could not create the database")
        (self._home / "password").unlink()
        (self._home / "draft").rename(self._home / "data")

    def _hand_over(self, path: Path) -> None:
        if self._user:
            os.chown(path, self._user.pw_uid, self._user.pw_gid, follow_symlinks=False)
