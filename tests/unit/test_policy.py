"""The brake, maintenance windows and the cap, as the gate sees them."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shared.capacity.charges import Charges
from shared.events import types as ev
from shared.events.admission import Proposal, admit
from shared.events.fleet import fleet
from shared.model import names
from shared.model.catalog import Catalog
from shared.model.halts import why_halted
from shared.model.policy import ClusterPolicy, Window
from shared.model.selectors import Requirement
from shared.model.windows import next_opening
from tests.support import problems, spine
from tests.support.spine import NOW, MemoryLog, fresh_view

NIGHTS = {"schedule": "0 22 * * *", "duration": "8h", "timeZone": "Europe/Berlin"}  # open at NOW
NOON = {"schedule": "0 12 * * *", "duration": "1h"}
CATALOG = Catalog((problems.machine("small", 4, 8, 0.25, spot=0.1), problems.machine("large", 16, 64, 1)))


def policy(**spec):
    return msgspec.convert({"metadata": {"name": "default", "uid": "policy"}, "spec": spec}, ClusterPolicy)


def pool(annotations):
    plain = spine.pool()
    return replace(plain, metadata=replace(plain.metadata, annotations=annotations))


def windows(*listed):
    return {names.MAINTENANCE_WINDOWS: json.dumps(listed)}


def halt(annotations=None, reason="Empty", **spec):
    return why_halted(fresh_view(policy(**spec)), pool(annotations or {}), reason, NOW)


@pytest.mark.parametrize(("value", "paused"), [("true", True), ("", True), ("yes", True), ("false", False)])
def test_any_value_but_false_pauses_a_pool(value, paused):
    assert halt({names.PAUSED: value}) == ("voluntary disruption is paused for NodePool default" if paused else "")


def test_a_pool_cannot_opt_out_of_the_cluster_wide_pause():
    assert halt({names.PAUSED: "false"}, paused=True) == "voluntary disruption is paused for all pools"


def test_one_open_window_will_do_but_the_pool_and_the_cluster_must_both_have_one():
    assert not halt(windows(NOON, NIGHTS), maintenanceWindows=[NIGHTS, NOON])
    assert halt(windows(NOON), maintenanceWindows=[NIGHTS]) == (
        "it is outside the maintenance windows of NodePool default for Empty; the next opens at 2030-01-01 12:00 UTC"
    )
    assert "windows of the ClusterPolicy" in halt(windows(NIGHTS), maintenanceWindows=[NOON])


def test_a_reason_that_no_window_is_for_is_free():
    annotations = windows(NOON | {"reasons": ["Drifted", "Expired"]}, NIGHTS | {"reasons": ["Underutilized"]})
    reasons = ("Empty", "Underutilized", "Drifted", "Expired")
    assert [each for each in reasons if halt(annotations, each)] == ["Drifted", "Expired"]


@pytest.mark.parametrize(
    ("window", "utc", "is_open"),
    [
        (NIGHTS, "01-10T20:59:59", False),
        (NIGHTS, "01-10T21:00:00", True),
        (NIGHTS, "07-10T19:59:59", False),
        (NIGHTS, "07-10T20:00:00", True),
        (NIGHTS, "03-31T03:59:59", True),  # the short night ends at 06:00
        (NIGHTS, "03-31T04:00:00", False),
        (NIGHTS, "10-27T04:59:59", True),  # and so does the long one
        (NIGHTS, "10-27T05:00:00", False),
        (NIGHTS | {"schedule": "30 2 * * *", "duration": "1h"}, "03-31T01:00:00", True),  # 02:30 never comes
        (NIGHTS | {"schedule": "30 2 * * *", "duration": "1h"}, "03-31T01:30:00", False),
        ({"schedule": "0 0 * * sat", "duration": "1h", "timeZone": "Pacific/Auckland"}, "01-04T11:00:00", True),
    ],
)
def test_windows_follow_the_local_clock(window, utc, is_open):
    now = datetime.fromisoformat(f"2030-{utc}Z")
    assert (next_opening([msgspec.convert(window, Window)], "Empty", now) is None) == is_open


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Europe/Berlin"]),
    st.sampled_from([(3, 9), (3, 30), (4, 6), (10, 5), (10, 26), (11, 2)]),  # the eves of their clock changes
    st.integers(0, 1439),
    st.integers(1, 1500),
    st.integers(0, 2 * 86400),
)
def test_a_daily_window_agrees_with_a_clock_on_the_wall(zone, day, opens, minutes, seconds):
    now = datetime(2030, *day, tzinfo=UTC) + timedelta(seconds=seconds)
    local, window = now.astimezone(ZoneInfo(zone)), Window(f"{opens % 60} {opens // 60} * * *", f"{minutes}m", zone)
    is_open = (local.hour * 60 + local.minute - opens) % 1440 < minutes
    assert (next_opening([window], "Empty", now) is None) == is_open


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"timeZone": "Mars/Olympus"}, "window 2: 'Mars/Olympus' is not a time zone"),
        *(({"timeZone": each}, "is not a time zone") for each in ("", "Europe", "../UTC", "x" * 999)),
        ({"timezone": "UTC"}, "unknown field `timezone`"),
        ({"schedule": "at night"}, "neither five cron fields"),
        ({"schedule": "0 0 30 2 *"}, "a day that never comes"),
        ({"duration": "8"}, "not a duration"),
        ({"duration": "0m"}, "duration is zero"),
        ({"duration": "9999999h"}, "292 years"),
        ({"reasons": []}, "reasons are empty"),
        ({"reasons": ["Drift"]}, "'Drift'"),
    ],
)
def test_an_unreadable_window_stops_every_reason_and_says_why(bad, words):
    why = halt(windows(NIGHTS, NOON | {"reasons": ["Drifted"]} | bad))
    assert why.startswith("the maintenance windows of NodePool default cannot be read")
    assert words in why


@pytest.mark.parametrize(
    "text", ["", "{}", "nightly", "[" * 50_000, json.dumps([NIGHTS] * 51)], ids=lambda text: text[:9]
)
def test_so_does_an_annotation_that_is_no_list_of_windows(text):
    assert "cannot be read" in halt({names.MAINTENANCE_WINDOWS: text})


@pytest.mark.parametrize(
    ("annotations", "spec", "words"),
    [({names.PAUSED: "true"}, {}, "paused"), ({}, {"paused": True}, "paused"), (windows(NOON), {}, "outside")],
)
def test_the_gate_refuses_removals_but_not_launches(annotations, spec, words):
    view, state = fresh_view(pool(annotations), policy(**spec), *spine.machine("one")), MemoryLog().state
    assert words in admit(Proposal([spine.removal("one")], 0), view, state, NOW).message
    assert admit(Proposal([spine.planned("two")], 0), view, state, NOW) is None


def planned(name, *types, capacity_types=("spot", "on-demand")):
    event = spine.planned(name)
    allowed = Requirement(names.INSTANCE_TYPE, "In", types), Requirement(names.CAPACITY_TYPE, "In", capacity_types)
    return replace(event, manifest=replace(event.manifest, spec=replace(event.manifest.spec, requirements=allowed)))


class Fleet(MemoryLog):
    """A running node and a terminating one, each of 4 CPUs at $0.25, and a planned claim that may cost 16 and $1."""

    def __init__(self, **cap):
        super().__init__()
        nodes = (*spine.machine("running"), *spine.machine("terminating", deleted_by_hand=True))
        self.view = fresh_view(spine.pool(), policy(cap=cap), *nodes)
        for name in ("running", "terminating"):
            self.record(spine.planned(name), ev.ClaimLaunched(name, name, spine.PURCHASE))
        self.record(planned("planned", "small", "large"))

    def verdict(self, *events, priced=True):
        proposal = Proposal(list(events), self.state.position, [], Charges(CATALOG).of if priced else None)
        rejection = admit(proposal, self.view, self.state, NOW)
        return rejection and rejection.code


@pytest.mark.parametrize(
    ("name", "enough", "short"), [("nodes", 4, 3), ("cpu", 28, "27999m"), ("usdPerHour", 1.75, 1.749999)]
)
def test_the_gate_counts_planned_and_terminating_nodes_at_the_most_that_they_could_take(name, enough, short):
    assert Fleet(**{name: enough}).verdict(planned("new", "small")) is None
    assert Fleet(**{name: enough}).verdict(planned("new", "small"), planned("newer", "small")) == "cap"
    assert Fleet(**{name: short}).verdict(planned("new", "small")) == "cap"


def test_a_claim_that_allows_only_spot_is_charged_for_spot():
    assert Fleet(usdPerHour=1.6).verdict(planned("new", "small", capacity_types=("spot",))) is None


def test_claims_that_nobody_priced_do_not_get_past_a_cap():
    assert Fleet(nodes=99).verdict(planned("new", "small"), priced=False) == "cap"


def test_a_fleet_over_its_cap_can_still_shrink():
    assert Fleet(nodes=0).verdict(spine.removal("running"), priced=False) is None


def test_a_claim_that_the_log_has_lost_is_priced_by_its_labels_or_else_by_what_it_allows():
    (known, node), (unknown, other) = spine.machine("known"), spine.machine("unknown")
    labels = {names.INSTANCE_TYPE: "small", names.ZONE: "a", names.CAPACITY_TYPE: "spot"}
    view = fresh_view(replace(known, metadata=replace(known.metadata, labels=labels)), node, unknown, other)
    assert [Charges(CATALOG).of(each)["usdPerHour"] for each in fleet(view, MemoryLog().state)] == [100_000, 1_000_000]
