"""Quantities, durations, selectors, tolerations and conditions."""

import random
from datetime import timedelta

import msgspec
import pytest

from shared.model import conditions
from shared.model.durations import parse_duration
from shared.model.meta import Status
from shared.model.quantities import fits, format_resources, parse_quantity, parse_resources, peak, total
from shared.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from shared.model.taints import Taint, Toleration
from tests.support.spine import NOW


def test_quantities():
    millicores = {"1": 1000, "500m": 500, ".5": 500, "1.": 1000, 0.1: 100, "1n": 1, "1e-3": 1, "1.0001": 1001, 2: 2000}
    units = {"1Ki": 1024, "1.5Gi": 3 * 2**29, "+1k": 1000, "1E": 10**18, "1E3": 1000, "100m": 1, "1e99": 2**63 - 1}
    assert {text: parse_quantity(text, 1000) for text in millicores} == millicores
    assert {text: parse_quantity(text) for text in units} == units


@pytest.mark.parametrize("text", ["", "Gi", "1K", "1GB", "1 Gi", "1e1.5", "1\n", "1e9999", "²", float("inf")])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


def test_resource_arithmetic_properties():
    dice = random.Random(1)
    for _ in range(300):
        names = ["cpu", "memory", "hugepages-2Mi", "example.com/gpu"]
        a, b = ({name: dice.randrange(2000) << dice.randrange(40) for name in dice.sample(names, 3)} for _ in range(2))
        assert parse_resources(format_resources(a)) == a
        assert fits(a, peak([a, b])) and fits(b, peak([a, b])) and fits(peak([a, b]), total([a, b]))
        assert fits(total([a, b]), a) == (not any(b.values()))


def test_durations():
    seconds = {"0": 0, "1h30m": 5400, "1.5h": 5400, "+2s": 2, "500ms": 0.5, "1m1ms": 60.001, "1000\u03bcs": 0.001}
    assert {text: parse_duration(text).total_seconds() for text in seconds} == seconds
    for text in ("", "5", "1d", "-1h", "1h ", "h", "Never", "9999999h"):
        with pytest.raises(ValueError, match="duration"):
            parse_duration(text)


@pytest.mark.parametrize(
    ("operator", "values", "allowed"),
    [
        ("In", ("5", "x"), ["5", "x"]),
        ("NotIn", ("5",), [None, "", "4", "10", "x"]),
        ("Exists", (), ["", "4", "5", "10", "x"]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("5",), ["10"]),
        ("Gte", ("5",), ["5", "10"]),
        ("Lt", ("5",), ["4"]),
        ("Lte", ("5",), ["4", "5"]),
        ("Gt", ("x",), []),
        ("Gt", ("1", "2"), []),
        ("In", tuple(map(str, range(5, 50))), ["5", "10"]),
    ],
)
def test_requirements(operator, values, allowed):
    assert list(filter(Requirement("k", operator, values).allows, [None, "", "4", "5", "10", "x"])) == allowed


def test_selectors():
    selector = LabelSelector({"a": "1"}, (Requirement("b", "DoesNotExist"),))
    assert [selector.matches(labels) for labels in ({"a": "1"}, {"a": "1", "b": ""}, {})] == [True, False, False]
    assert LabelSelector().matches({})
    assert not NodeSelectorTerm().matches("n", {})
    by_name = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", ("n",)),))
    assert by_name.matches("n", {}) and not by_name.matches("m", {"metadata.name": "n"})


@pytest.mark.parametrize(
    ("fields", "tolerates"),
    [
        (("", "Exists"), True),
        (("k", "Exists"), True),
        (("other", "Exists"), False),
        (("k", "", "5"), True),
        (("k", "Equal", ""), False),
        (("k", "Equal", "5", "NoSchedule"), True),
        (("", "Exists", "", "NoExecute"), False),
        (("k", "Gt", "4"), True),
        (("k", "Lt", "4"), False),
    ],
)
def test_tolerations(fields, tolerates):
    assert Toleration(*fields).tolerates(Taint("k", "NoSchedule", "5")) is tolerates


def test_a_transition_time_moves_only_with_the_status():
    def after(status, *wanted, minutes, without=()):
        patch = conditions.conditions_patch(status, wanted, 1, NOW + timedelta(minutes=minutes), without)
        return msgspec.convert(patch, Status) if patch else None

    status = after(Status(), conditions.false("A", "One"), conditions.true("B"), minutes=0)
    assert after(status, conditions.false("A", "One"), minutes=1) is None
    assert after(status, conditions.false("A", "Two"), minutes=1).condition("A").last_transition_time == NOW
    flipped = after(status, conditions.true("A"), minutes=1)
    assert [each.last_transition_time.minute for each in flipped.conditions] == [1, 0]
    assert after(status, minutes=1, without=["A"]).conditions == status.conditions[1:]


def test_readiness_takes_the_worst_of_its_inputs():
    inputs = [conditions.true("A"), conditions.unknown("B"), conditions.false("C", "Broken")]
    ready = [conditions.readiness(inputs[:count]) for count in (1, 2, 3)]
    assert [(each.status, each.message) for each in ready] == [
        ("True", ""),
        ("Unknown", "B=Unknown"),
        ("False", "C=False"),
    ]
