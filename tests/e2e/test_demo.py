"""`joiner demo`, as a user runs it."""

import os
import re
import socket
import subprocess

import pytest

from tests.support.processes import JOINER


@pytest.mark.usefixtures("installed_programs")
def test_the_demo_scales_out_and_in_and_tidies_up(tmp_path):
    # Nothing listens at this proxy's address, so any call that fails to bypass it fails the demo.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
        env = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
        env |= {"TMPDIR": str(tmp_path), "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        done = subprocess.run([JOINER, "demo", "--once"], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    scaling_out, scaling_in, decisions = re.split("Scaling in|Decisions", done.stdout)
    assert re.search(r"pods running 80/80 .* \$[1-9]", scaling_out)
    assert "pods running 0/0   claims 0   nodes ready 0/0   $0.00" in scaling_in
    assert "+$" in decisions
    assert "-$" in decisions
    assert "\x1b" not in done.stdout
    assert list(tmp_path.iterdir()) == []
