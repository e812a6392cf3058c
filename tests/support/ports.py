"""Ports for servers that tests start. One that was only seen to be free may be taken before its server is up."""

import atexit
from pathlib import Path

from services.cli.stack.supervisor import Supervisor

_holder = Supervisor(Path())
atexit.register(_holder.close)
reserve_port = _holder.reserve_port
