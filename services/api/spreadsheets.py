"""Answers as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from fastapi import Response

ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_cell(value) for value in row] for row in rows)])
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(text.getvalue(), media_type="text/csv", headers=disposition)


def _cell(value: object) -> object:
    """A spreadsheet would run `=...` as a formula, and take a name such as `1e5` or `1-2` for a number or a date."""
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, str) and value and not (value[0].isalpha() or value[0] == "("):
        return f"'{value}"
    return value
