from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.model.budgets import allowed_disruptions, budget_errors
from shared.model.karpenter import Budget

MONDAY = datetime(2029, 1, 1, tzinfo=UTC)
seeded = settings(derandomize=True, deadline=None)


def allowed(*budgets, reason="Empty", total=100, now=MONDAY):
    return allowed_disruptions(budgets, reason, total, now)


def in_force(schedule, duration, now):
    budget = Budget("1", schedule=schedule, duration=duration)
    return {1: True, 100: False}[allowed(budget, now=now)]


@pytest.mark.parametrize(
    ("nodes", "total", "expected"),
    [("10%", 0, 0), ("10%", 1, 1), ("10%", 11, 2), ("7%", 100, 7), ("0%", 9, 0), ("3", 9, 3), ("30", 9, 9)],
)
def test_counts_and_percentages(nodes, total, expected):
    assert allowed(Budget(nodes), total=total) == expected


def test_the_lowest_budget_for_the_reason_holds():
    budgets = Budget("9"), Budget("5", ("Empty", "Drifted")), Budget("2", ("Drifted",)), Budget("0", ())
    assert [allowed(*budgets, reason=each) for each in ("Underutilized", "Empty", "Drifted")] == [9, 5, 2]
    assert allowed() == 100


@pytest.mark.parametrize(("seconds", "expected"), [(-0.5, False), (0, True), (5399.5, True), (5400, False)])
@pytest.mark.parametrize("zone", [UTC, timezone(timedelta(hours=-7))])
def test_a_window_in_utc_includes_its_start_but_not_its_end(seconds, expected, zone):
    now = MONDAY + timedelta(hours=9, seconds=seconds)
    assert in_force("0 9 * * *", "1h30m", now.astimezone(zone)) == expected


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("@yearly", [1]),
        ("@annually", [1]),
        ("@monthly", [1]),
        ("@weekly", [7]),
        ("@daily", range(1, 11)),
        ("@midnight", range(1, 11)),
        ("@hourly", range(1, 11)),
        ("0 0 ? jan Mon-wed", [1, 2, 3, 8, 9, 10]),
        ("0 0 2,,4 * ?", [2, 4]),
        ("0 0 * * 1/2", [1, 3, 5, 8, 10]),  # Debian's cron would go on to 7, Sunday
        ("0 0 */4 * tue", [1, 2, 5, 9]),  # either day field will do
        ("0 0 */1 * tue", [2, 9]),
        ("0 0 3,* * tue", [2, 9]),
        ("0 0 31 2,1 sat", [6]),
        ("0 0 29 2 *", []),
        ("0 0 30 2 *", range(1, 11)),  # no such day
    ],
)
def test_the_cron_dialect_over_the_first_ten_days_of_a_year(schedule, days):
    assert [day for day in range(1, 11) if in_force(schedule, "1m", MONDAY.replace(day=day))] == list(days)


UNREADABLE_SCHEDULES = [
    *("0 0 * * 7", "0 0 L * *", "0 0 * * 1#2", "0 0 0 * * *", "60 * * * *", "0 0 0 * *", "5-1 * * * *"),
    *("*/0 * * * *", ", * * * *", "@daily at noon", "@every 1h", "", "1," * 1000 + " * * * *"),
]


@pytest.mark.parametrize(
    "bad",
    [
        *({"schedule": schedule, "duration": "1h"} for schedule in UNREADABLE_SCHEDULES),
        {"schedule": "@daily"},
        {"duration": "1h"},
        {"schedule": "@daily", "duration": "9999999h"},
        {"nodes": "-1"},
        {"nodes": "101%"},
    ],
)
def test_one_unreadable_budget_allows_nothing_for_any_reason(bad):
    budgets = Budget("100%"), Budget(reasons=("Drifted",), **bad)
    assert allowed(*budgets, reason="Empty") == 0
    [error] = budget_errors(budgets)
    assert error.startswith("spec.disruption.budgets[1]: ")


@seeded
@given(st.integers(0, 59), st.integers(0, 23), st.integers(0, 2000), st.integers(0, 10**8))
def test_a_daily_window_agrees_with_plain_arithmetic(minute, hour, minutes_long, seconds):
    since_last_hit = (seconds - hour * 3600 - minute * 60) % 86400
    now = MONDAY + timedelta(seconds=seconds)
    assert in_force(f"{minute} {hour} * * *", f"{minutes_long}m", now) == (since_last_hit < minutes_long * 60)


cron_fields = st.sampled_from(["*", "?", "1", "2-5", "*/3", "31"]) | st.text("0123*?/,-L#²", min_size=1, max_size=4)
any_budget = st.builds(
    Budget,
    nodes=st.sampled_from(["0", "5", "50%"]) | st.text(),
    schedule=st.lists(cron_fields, min_size=5, max_size=5).map(" ".join) | st.text() | st.none(),
    duration=st.sampled_from(["0m", "8h", "2562047h", None]),
)


@seeded
@given(st.lists(any_budget, max_size=3), any_budget, st.integers(0, 1000))
def test_one_more_budget_never_allows_more_and_never_raises(budgets, another, total):
    assert 0 <= allowed(*budgets, another, total=total) <= allowed(*budgets, total=total) <= total
