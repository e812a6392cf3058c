"""Absurd inputs get a plan or a refusal, with no warning from NumPy."""

import pytest

from tests.support.manifests import requirement
from tests.support.planning import (
    GPU,
    LARGE,
    SMALL,
    new_pods_by,
    planned,
    refused,
)
from tests.support.problems import (
    apart,
    counted,
    machine,
    near,
    node,
    pods,
    pool,
    shapes_of,
    spread,
    term,
)

pytestmark = pytest.mark.filterwarnings("error")

TEAMS = [f"team-{index}" for index in range(300)]
OPEN_TEAM = [pool("default", requirement("team", *TEAMS))]
ZONAL = {"topologySpreadConstraints": [spread("web")]}


@pytest.mark.parametrize("rules", [{}, ZONAL, {"affinity": near(term("web"))}], ids=["plain", "spread", "affine"])
@pytest.mark.parametrize(
    ("size", "setting", "placed"),
    [
        pytest.param({"cpu": "1e30", "memory": "8Ei"}, {}, 0, id="huge pods"),
        pytest.param({"cpu": "0", "memory": "0"}, {}, 8, id="no requests"),
        pytest.param(
            {"cpu": "1n", "memory": "1"}, {"types": [machine("vast", 10**12, 10**9, 1e12)]}, 8, id="vast type"
        ),
        pytest.param({}, {"types": [machine("free", 16, 64, 0.0), machine("gratis", 8, 64, 0.0)]}, 8, id="all free"),
        pytest.param({}, {"types": [machine("void", 0, 0, 0.0), LARGE]}, 8, id="a free type with no room"),
        pytest.param({"cpu": "0", "memory": "0"}, {"types": [machine("void", 0, 0, 0.1)]}, 8, id="nothing on nothing"),
        pytest.param({}, {"types": [machine("shut", 16, 64, 0.1, extra={"pods": 0})]}, 0, id="no pod slots"),
        pytest.param({}, {"types": [machine("unsold", 16, 64, 0.1, zones="")]}, 0, id="no offerings"),
        pytest.param({}, {"pools": [pool(limits={"cpu": "1e30", "nodes": "1e18"})]}, 8, id="huge limits"),
        pytest.param({}, {"pools": [pool(limits={"cpu": 0, GPU: 0})]}, 0, id="zero limits"),
        pytest.param({}, {"pools": [pool(observed={"small": {"cpu": 0}, "gone": {"cpu": 1}})]}, 8, id="seen empty"),
        pytest.param({}, {"nodes": (node("n", 10**15, requested={"cpu": 2**63 - 1}),)}, 8, id="overcommitted"),
    ],
)
def test_extreme_amounts(size, setting, placed, rules):
    assert len(refused(planned(pods("web", 8, **size, **rules), **setting))) == 8 - placed


@pytest.mark.parametrize(("constraint", "placed"), [({"maxSkew": 2**31 - 1}, 8), ({"minDomains": 2**31 - 1}, 2)])
def test_the_largest_numbers_that_a_spread_allows(constraint, placed):
    result = planned(pods("web", 8, topologySpreadConstraints=[spread("web") | constraint]))
    assert len(refused(result)) == 8 - placed


def test_a_pod_for_each_of_hundreds_of_open_label_values():
    groups = (pods(team, nodeSelector={"team": team}) for team in TEAMS[::3])
    assert new_pods_by(planned(*groups, pools=OPEN_TEAM, types=[SMALL]), "team") == dict.fromkeys(TEAMS[::3], 1)


@pytest.mark.parametrize(
    "rules", [{"affinity": apart(term("web", "team"))}, {"topologySpreadConstraints": [spread("web", "team")]}]
)
def test_hundreds_of_open_label_values_as_domains(rules):
    result = planned(pods("web", 70, **rules), pools=OPEN_TEAM, types=[SMALL])
    assert not result.unschedulable


def test_a_pod_follows_its_target_to_the_last_of_hundreds_of_values():
    db = pods("db")
    nodes = (node("n", 0, {"team": TEAMS[-1]}, residents=counted(db)),)
    group = pods("web", affinity=near(term("db", "team")))
    result = planned(group, pools=OPEN_TEAM, types=[SMALL], nodes=nodes, resident_shapes=shapes_of(db))
    assert new_pods_by(result, "team") == {TEAMS[-1]: 1}
