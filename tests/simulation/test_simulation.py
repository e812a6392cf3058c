"""SIMULATION_SEEDS (such as `7` or `1-50`) chooses other runs than the usual few.

Each then has SIMULATION_DAYS of trouble, with SIMULATION_LULL_HOURS between its bursts on average.
"""

import os

import pytest

from tests.simulation.run import simulate

SABOTAGED_SEED = 1


def chosen_runs():
    if not (seeds := os.environ.get("SIMULATION_SEEDS")):
        return [(1, 2, 9), (2, 0.1, 0.5), (3, 0.1, 0.5)]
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
        simulate(SABOTAGED_SEED, days=2)

    assert complaint in str(caught.value)
    assert f"SIMULATION_SEEDS={SABOTAGED_SEED} " in caught.value.__notes__[-1]
