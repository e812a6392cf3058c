"""Reads what services expose, and what the docs and the monitoring files say that they do."""

import json
import re
from pathlib import Path

import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from shared.runtime import exposition

ROOT = Path(__file__).parents[2]
_OURS = r"\b(?:karpenter|operator|joiner)_[a-z_0-9]+"


async def scrape():
    """Of the services that run in this process."""
    gauges = [piece for source in exposition._sources async for piece in exposition.pieces(source)]
    return generate_latest().decode() + "".join(gauges)


def samples(text, name, /, **labels):
    lines = "".join(line for line in text.splitlines(keepends=True) if re.match(rf"{name}[ {{]", line))
    found = (each for family in text_string_to_metric_families(lines) for each in family.samples)
    return [each for each in found if labels.items() <= each.labels.items()]


def total(text, name, /, **labels):
    return sum(each.value for each in samples(text, name, **labels))


def metric_names(text):
    return set(re.findall(rf"^# TYPE ({_OURS}) ", text, re.MULTILINE))


def monitored_metrics():
    """Those that the dashboard and the alerts query."""
    folder = ROOT / "deploy/monitoring"
    panels = json.loads((folder / "dashboard.json").read_text())["panels"]
    queries = [each["expr"] for panel in panels for each in panel.get("targets", ())]
    groups = yaml.safe_load((folder / "alerts.yaml").read_text())["groups"]
    queries += [rule["expr"] for group in groups for rule in group["rules"]]
    return {name for query in queries for name in re.findall(_OURS, query)}


def documented(kind):
    """From the table in docs/karpenter.md: where each name of that kind lives."""
    rows = (line.split("|")[1:4] for line in (ROOT / "docs/karpenter.md").read_text().splitlines())
    return {
        name: row[2].strip()
        for row in rows
        if len(row) == 3 and row[0].strip() == kind
        for name in re.findall("`([^`]+)`", row[1])
    }
