from collections import Counter

import pytest

from services.cli.stack import programs
from tests.conftest import server_parts
from tests.oracle.scheduler import running_scheduler


@pytest.fixture(scope="module")
def scheduler():
    with server_parts(programs.ETCD, programs.KUBERNETES) as parts, running_scheduler(*parts) as running:
        yield running


def pytest_terminal_summary(terminalreporter):
    """With -v, adds up the figures that the tests recorded."""
    reports = (report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome))
    totals = sum((Counter(dict(report.user_properties).get("oracle")) for report in reports), Counter())
    if totals and terminalreporter.verbosity > 0:
        terminalreporter.section("kube-scheduler as the oracle")
        for name, count in sorted(totals.items()):
            terminalreporter.line(f"{count:7,} {name}")
