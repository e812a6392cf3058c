"""What the demo shows. On a terminal a phase is one line that moves; in a pipe, a line for each change."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from services.cli.demo_cluster import Census, usd_per_hour
from shared.model import names


class Display:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = 160  # a pipe has no edge to wrap at

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    @contextmanager
    def progress(self) -> Iterator[Callable[[Census], None]]:
        started, shown = time.monotonic(), ""

        def line() -> Text:
            return Text(f"{time.monotonic() - started:5.1f} s  {shown}")

        def update(census: Census) -> None:
            nonlocal shown
            before, shown = shown, describe(census)
            spinner.update(line())
            if shown != before and not self._console.is_interactive:
                self._console.print(line())

        with self._console.status("") as spinner:
            yield update
        if self._console.is_interactive:
            self._console.print(line())

    def fleet(self, census: Census) -> None:
        pods = census.pods_by_node
        labels = (names.INSTANCE_TYPE, names.ZONE)
        rows = [
            (node.name, *(node.labels[key] for key in labels), str(pods[node.name]), f"${usd_per_hour(node):.3f}")
            for node in census.nodes
        ]
        self._console.print()
        self._table(("Node", "Type", "Zone", "Pods", "An hour"), rows)

    def decisions(self, decisions: Sequence[Mapping[str, Any]]) -> None:
        rows = [(each["summary"], _cost_change(each["usd_per_hour"])) for each in reversed(decisions)]
        self._table(("Decision", "An hour"), rows)

    def _table(self, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(*headers, box=None, padding=(0, 0, 0, 2), header_style="dim")
        for row in rows:
            table.add_row(*row)
        self._console.print(table)


def _cost_change(usd: float | None) -> str:
    return "unknown" if usd is None else f"{'-' if usd < 0 else '+'}${abs(usd):.3f}"


def describe(census: Census) -> str:
    ready = sum(node.ready for node in census.nodes)
    return (
        f"pods running {len(census.running)}/{len(census.pods)}   claims {len(census.claims)}   "
        f"nodes ready {ready}/{len(census.nodes)}   ${census.usd_per_hour:.2f} an hour"
    )
