"""The processes of one stack: their ports, waiting for them, and stopping them in order."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from signal import Signals

from services.cli.stack.errors import Interrupted, StackError
from services.cli.stack.process import Command, Process

LOOPBACK = "127.0.0.1"
POLL_S = 0.1
READY_TIMEOUT_S = 120.0
STOP_GRACE_S = 4.0
MAX_FAILED_STARTS = 3


class Supervisor:
    def __init__(self, logs: Path, on_change: Callable[[], None] = lambda: None) -> None:
        self.processes: dict[str, Process] = {}
        self.interrupted = False  # a plain flag, because signal handlers set it and must take no lock
        self._logs, self._on_change = logs, on_change
        self._held = ExitStack()

    def reserve_port(self) -> int:
        """A free port that stays ours, even while the server on it restarts.

        Linux hands no one a port that is bound, yet lets a server bind it again as long as we do not listen.
        """
        holder = self._held.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        port: int = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        return port

    def hold_open(self, folder: Path) -> int:
        """A descriptor for children to inherit, valid until `close`."""
        descriptor = os.open(folder, os.O_RDONLY)
        self._held.callback(os.close, descriptor)
        return descriptor

    def launch(self, name: str, command: Command, *, restart: bool = True) -> Process:
        log_path = self._logs / f"{name}.log"
        log_path.touch(mode=0o600)
        process = self.processes[name] = Process(name, command, log_path, restart=restart, on_change=self._on_change)
        process.start()
        return process

    def run(self, name: str, command: Command, *, failure: str, timeout_s: float = READY_TIMEOUT_S) -> None:
        """Run a one-off job to its end."""
        job = self.launch(name, command, restart=False)
        self._wait(lambda: bool(job.exit_codes), timeout_s)
        self.stop([job])
        del self.processes[name]
        if job.exit_codes != [0]:
            raise _explain(failure if job.exit_codes else f"{failure} within {timeout_s:g} s", job)

    def wait_until_ready(self, process: Process, is_ready: Callable[[], bool]) -> None:
        self.wait_until_all_ready({process: is_ready})

    def wait_until_all_ready(self, checks: Mapping[Process, Callable[[], bool]]) -> None:
        """Watches them together, so that one that keeps failing is blamed, not another that waits for it."""
        waiting = dict(checks)

        def all_ready() -> bool:
            for process, is_ready in list(waiting.items()):
                if not process.was_ready and len(process.exit_codes) >= MAX_FAILED_STARTS:
                    raise _explain(f"{process.name} keeps failing to start (status {process.exit_codes[-1]})", process)
                if is_ready():
                    process.was_ready = True
                    del waiting[process]
            return not waiting

        if not self._wait(all_ready, READY_TIMEOUT_S):
            names = ", ".join(process.name for process in waiting)
            raise _explain(f"Not ready within {READY_TIMEOUT_S:g} s: {names}", next(iter(waiting)))

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        self.raise_if_interrupted()

    def raise_if_interrupted(self) -> None:
        if self.interrupted:
            raise Interrupted

    def stop(self, processes: Iterable[Process], signal: Signals | None = None) -> None:
        """Stop them side by side, killing those that take too long. They stay down until started again."""
        stopping = list(processes)
        for process in stopping:
            process.ask_to_stop(signal)
        deadline = time.monotonic() + STOP_GRACE_S
        for process in stopping:
            process.wait_until_stopped(deadline)

    def close(self) -> None:
        self.stop(self.processes.values())
        self._held.close()

    def _wait(self, is_done: Callable[[], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not is_done():
            if time.monotonic() > deadline:
                return False
            self.sleep(POLL_S)
        return True


def _explain(problem: str, process: Process) -> StackError:
    return StackError(f"{problem}. The end of {process.log_path.name}:\n{process.log_tail()}")
