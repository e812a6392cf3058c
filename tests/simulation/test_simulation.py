"""SIMULATION_SEEDS (such as `7` or `1-50`) chooses other runs than the usual few.

Each then has SIMULATION_DAYS of trouble, with SIMULATION_LULL_HOURS between its bursts on average.
"""

import asyncio
import os

import pytest

from shared.events import types as ev
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.objects import is_deleting, taints_of
from tests.simulation.run import play, simulate

SABOTAGED_SEED = 1


def chosen_runs():
    if not (seeds := os.environ.get("SIMULATION_SEEDS")):
        return [(1, 2, 9), (12, 0.08, 0.3), (13, 0.08, 0.3)]
    first, _, last = seeds.partition("-")
    days, lull_hours = os.environ.get("SIMULATION_DAYS", 2), os.environ.get("SIMULATION_LULL_HOURS", 1)
    return [(seed, float(days), float(lull_hours)) for seed in range(int(first), int(last or first) + 1)]


@pytest.mark.parametrize(("seed", "days", "lull_hours"), chosen_runs())
def test_bad_days_break_no_promise_and_end_in_stillness(seed, days, lull_hours):
    tally = simulate(seed, days, lull_hours).tally

    assert tally["RemovalEnded completed"]
    assert tally["eviction"]


@pytest.mark.parametrize(
    ("check", "sabotaged", "complaint"),
    [
        ("shared.events.fleet.allowed_disruptions", lambda *_: 100, "budget broken"),
        ("shared.model.pods.PodRecord.protected", lambda *_: False, "protected pod"),
        ("services.termination.handover.may_run_twice", lambda *_: False, "outage"),
    ],
    ids=["budgets", "do-not-disrupt", "surge"],
)
def test_a_sabotaged_check_is_caught(monkeypatch, check, sabotaged, complaint):
    monkeypatch.setattr(check, sabotaged)

    with pytest.raises(AssertionError) as caught:
        simulate(SABOTAGED_SEED, days=1, lull_hours=0.2)

    assert complaint in str(caught.value)
    assert f"SIMULATION_SEEDS={SABOTAGED_SEED} " in caught.value.__notes__[-1]


def test_a_seed_repeats_itself():
    async def plot(_, story):
        await story.unfold(10 * MINUTE, lull_seconds=MINUTE)

    first, second = (play(5, plot).trace for _ in range(2))

    assert len(first) > 30
    assert first == second


def test_a_budget_that_closes_while_disruption_is_down_stops_a_removal_that_had_just_started():
    async def plot(world, story):
        def crash_and_close(event):
            if isinstance(event, ev.RemovalStarted):
                world.processes["disruption"].link.crashed.set()
                for pool in story.rules:
                    world.server.patch("nodepools", pool, {"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}})

        world.event_listeners.append(crash_and_close)
        await story.calm_down()
        await asyncio.sleep(5 * MINUTE)
        world.server.patch("nodepools", "batch", {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
        await asyncio.sleep(HOUR / 2)

    world = play(1, plot)

    assert world.tally["RemovalStarted"] == 1
    assert world.tally["RemovalEnded called_off"] >= 1
    assert not world.tally["eviction"]
    assert not any(is_deleting(node) or taints_of(node) for node in world.server.all("nodes"))
