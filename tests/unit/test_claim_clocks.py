"""A claim's deadlines and retries, and what their outcomes say about its pool."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.nodeclaim_lifecycle.deadlines import next_deadline
from services.nodeclaim_lifecycle.registration_health import RegistrationHealth
from services.nodeclaim_lifecycle.settings import LifecycleSettings
from services.nodeclaim_lifecycle.steps import Pauses, Step
from shared.model import conditions
from shared.model.karpenter import NodeClaim, NodePool
from tests.support.manifests import node_pool

seeded = settings(derandomize=True, deadline=None)
CREATED = datetime(2026, 1, 1, tzinfo=UTC)
DEFAULTS = LifecycleSettings.model_construct()
STAGES = ("Launched", "Registered", "Initialized")
FAILURE = ("RegistrationFailed", "it never joined")


def at(minutes):
    return CREATED + timedelta(minutes=minutes)


def claim(done=0, since=0, expire_after="720h"):
    """Through `done` stages, with every condition last changed `since` minutes after its creation."""
    stages = [
        {"type": stage, "status": "True" if index < done else "Unknown", "lastTransitionTime": at(since)}
        for index, stage in enumerate(STAGES)
    ]
    spec = node_pool(template={"expireAfter": expire_after})["spec"]["template"]["spec"]
    metadata = {"name": "claim", "creationTimestamp": CREATED}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {"conditions": stages}}, NodeClaim)


@seeded
@given(done=st.integers(0, 2), since=st.integers(0, 100), lifetime=st.integers(0, 200))
def test_the_deadline_is_the_present_stages_timeout_unless_expiry_comes_first(done, since, lifetime):
    limit, reason = [(5, "launch_timeout"), (15, "registration_timeout"), (30, "initialization_timeout")][done]
    deadline = next_deadline(claim(done, since, f"{lifetime}m"), DEFAULTS)
    expected = (at(lifetime), "expired") if lifetime <= since + limit else (at(since + limit), reason)
    assert (deadline.at, deadline.reason) == expected


@pytest.mark.parametrize("expire_after", ["Never", "99999999999h"])
def test_a_running_claim_that_never_expires_has_no_deadline(expire_after):
    assert next_deadline(claim(done=3, expire_after=expire_after), DEFAULTS) is None


def test_retries_back_off_to_a_minute_and_a_success_starts_over():
    pauses, failed = Pauses(lambda: CREATED), Step(claim(), conditions.unknown("Launched"), back_off=True)
    for longest in (1, 2, 4, 8, 16, 32, 60, 60):
        pauses.note(failed)
        assert longest / 2 < pauses.seconds_left("claim") <= longest
    pauses.note(Step(claim(), conditions.unknown("Registered"), retry_after_seconds=3, back_off=True))
    assert pauses.seconds_left("claim") == 3
    pauses.note(Step(claim(), conditions.true("Launched")))
    assert pauses.seconds_left("claim") is None
    pauses.note(failed)
    assert pauses.seconds_left("claim") <= 1


def health(stored=None):
    found = [{"type": "NodeRegistrationHealthy", "status": stored, "observedGeneration": 1}] if stored else []
    status = {"conditions": found, "nodeClassObservedGeneration": 1}
    result = RegistrationHealth(msgspec.convert(node_pool() | {"status": status}, NodePool))
    result.observe_generations(1, 1)
    return result


@pytest.mark.parametrize(
    ("stored", "outcomes", "expected"),
    [
        (None, "-", "Unknown"),
        (None, "-+", "True"),
        (None, "--+", "False"),
        (None, "--+++", "True"),
        (None, "-+++-", "True"),
        ("True", "-", "True"),
        ("True", "--", "False"),
        ("False", "++", "False"),
        ("False", "+++", "True"),
    ],
)
def test_health_goes_by_the_last_four_outcomes(stored, outcomes, expected):
    window = health(stored)
    for outcome in outcomes:
        window.note(None if outcome == "+" else FAILURE)
    assert window.condition.status == expected


@pytest.mark.parametrize("generations", [(2, 1), (1, 2)])
def test_an_edit_of_the_pool_or_its_class_empties_the_window(generations):
    window = health("False")
    window.observe_generations(*generations)
    window.note(FAILURE)
    assert window.condition.status == "Unknown"
