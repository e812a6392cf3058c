"""Reads, plans and prints."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from services.cli.plan.documents import InputError, read_documents
from services.cli.plan.objects import decode_objects
from services.cli.plan.report import print_json, print_table, printable
from services.cli.plan.scenario import scenario_of
from shared.catalogs import CatalogError, load_catalog
from shared.planning.planner import plan

ALL_PLACED, SOME_REFUSED, BAD_INPUT = 0, 1, 2


def run_plan(paths: Sequence[Path], catalog_path: Path | None, *, as_json: bool) -> int:
    try:
        catalog = load_catalog(catalog_path)
        problem, notes = scenario_of(decode_objects(read_documents(paths)), catalog)
    except (CatalogError, InputError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT

    started = time.perf_counter()
    result = plan(problem, catalog)
    solve_seconds = time.perf_counter() - started

    if catalog_path is None and any(node.capacity_type == "spot" for node in result.nodes):
        notes.append("The bundled catalog's spot prices are made up.")
    if as_json:
        print_json(result, notes, solve_seconds)
    else:
        print_table(result, notes)
    return SOME_REFUSED if result.unschedulable else ALL_PLACED
