"""The state directory: data, logs and credentials of one local stack."""

import fcntl
import json
import secrets
import shutil
import tempfile
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from services.cli.stack.errors import StackError

SUMMARY_FILE = "stack.json"


def write_private(path: Path, text: str) -> Path:
    """Replace a file in one step with one that only its owner can read."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    return Path(draft.name).replace(path)


def published(state_dir: Path, *keys: str) -> list[str]:
    """These values from the summary of the stack that runs there. A dot in a key goes one level down."""
    try:
        summary = json.loads((state_dir / SUMMARY_FILE).read_bytes())
        return [str(reduce(getitem, key.split("."), summary)) for key in keys]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise StackError(f"Found no running stack in {state_dir}: {error}") from error


class StateDir:
    """Held by one stack at a time. Without a path it is a temporary directory, which `close` removes."""

    def __init__(self, path: Path | None) -> None:
        self.temporary = path is None
        self.path = (path or Path(tempfile.mkdtemp(prefix="joiner-"))).resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.summary = self.path / SUMMARY_FILE
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self.path / "stack.lock").open("a")
        except OSError as error:
            raise StackError(f"Cannot use {self.path} as the state directory: {error.strerror}.") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise StackError(
                f"Another stack is running in {self.path}. Stop it, or choose another --state-dir."
            ) from None
        self.summary.unlink(missing_ok=True)  # left by a stack that was killed

    def folder(self, name: str) -> Path:
        path = self.path / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def secret(self, name: str) -> str:
        """A random string that is made once and kept. It starts with a letter, so no parser takes it for a number."""
        path = self.folder("credentials") / name
        if not path.exists():
            write_private(path, "j" + secrets.token_hex(24))
        return path.read_text()

    def publish(self, summary: dict[str, Any]) -> None:
        write_private(self.summary, json.dumps(summary, indent=2) + "\n")

    def close(self) -> None:
        self.summary.unlink(missing_ok=True)  # its addresses and process ids may soon be someone else's
        if self.temporary:
            shutil.rmtree(self.path)
        self._lock.close()
