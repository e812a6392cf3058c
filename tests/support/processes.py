"""Running the `joiner` command as a user would, and seeing what it leaves behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.waiting import eventually

JOINER = Path(sys.executable).with_name("joiner")


def is_alive(process):
    """A zombie is dead: in a container nobody may be there to collect it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Joiner:
    """A `joiner up` or `joiner demo` in the background, working in `folder`, with its state in `folder`/state."""

    def __init__(self, folder, *words, env=None):
        self.state = folder / "state"
        self._output = folder / "output.txt"
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [JOINER, *words, "--state-dir", self.state],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=output,
                stderr=output,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the suite may run under nohup
            )

    @property
    def output(self):
        return self._output.read_text()

    def summary(self):
        """stack.json, once the stack is ready."""
        path = self.state / "stack.json"
        eventually(lambda: path.exists() or self.process.poll() is not None, timeout=600)
        assert path.exists(), self.output
        return json.loads(path.read_text())

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def close(self):
        self.process.terminate()
        self.process.wait()
