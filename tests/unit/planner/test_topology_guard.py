"""Whatever the cloud picks for other pods' nodes, the rules between pods still hold."""

from shared.model import names
from tests.support.manifests import requirement
from tests.support.planning import DEDICATED, SMALL, listed, planned
from tests.support.problems import apart, daemon, machine, pods, pool, spread, term

TYPES = [machine("plain", 2, 8, 0.1), machine("fast", 2, 8, 0.2, labels={"disk": "fast"})]
IN_A = pool("web", requirement(names.ZONE, "a"))
ANYWHERE = pool("jobs", taints=[DEDICATED], labels={"for": "jobs"})
JOB = pods("job", nodeSelector={"for": "jobs"}, tolerations=[DEDICATED])


def claim_for(result, group):
    (claim,) = (each for each in result.nodes if group.pods[0] in each.pods)
    return claim


def beside_web(count, **constraint):
    web = pods("web", count, topologySpreadConstraints=[spread("web", **constraint)])
    result = planned(web, JOB, pools=[IN_A, ANYWHERE], types=[SMALL])
    assert not result.unschedulable
    return claim_for(result, JOB)


def test_an_unrelated_node_may_not_add_an_empty_zone():
    assert listed(beside_web(4), names.ZONE) == ("a",)


def test_it_may_go_anywhere_if_the_spread_would_not_see_it_or_not_mind():
    assert listed(beside_web(4, nodeTaintsPolicy="Honor"), names.ZONE) == ("a", "b")
    assert listed(beside_web(4, skew=4), names.ZONE) == ("a", "b")


def test_a_node_with_counted_pods_may_not_become_a_type_that_changes_whether_they_count():
    web = pods("web", nodeSelector={"disk": "fast"}, topologySpreadConstraints=[spread("job")])
    assert listed(claim_for(planned(web, JOB, pools=[IN_A, ANYWHERE], types=TYPES), JOB)) == ("plain",)


def test_an_unrelated_node_may_not_become_a_type_that_runs_a_daemon_which_a_pod_avoids():
    agent = daemon("agent", cpu="0", nodeSelector={"disk": "fast"}, tolerations=[DEDICATED])
    web = pods("web", affinity=apart(term("agent", names.ZONE)))
    result = planned(web, JOB, pools=[IN_A, ANYWHERE], types=TYPES, daemons=(agent,))
    assert listed(claim_for(result, JOB)) == ("plain",)


def test_a_pod_keeps_clear_of_the_daemons_that_other_pods_nodes_bring():
    agent = daemon("agent", cpu="0", nodeSelector={"for": "jobs"}, tolerations=[DEDICATED])
    web = pods("web", affinity=apart(term("agent", names.ZONE)))
    result = planned(web, JOB, pools=[pool("web", weight=10), ANYWHERE], types=[SMALL], daemons=(agent,))
    assert not set(listed(claim_for(result, web), names.ZONE)) & set(listed(claim_for(result, JOB), names.ZONE))


def test_a_pod_does_not_get_a_dear_node_for_sharing_a_lot_with_one_that_needs_it():
    web = pods("web", cpu="500m", nodeSelector={"disk": "fast"}, topologySpreadConstraints=[spread("db")])
    result = planned(web, pods("db", cpu="2"), types=TYPES)
    assert sorted(claim.instance_type for claim in result.nodes) == ["fast", "plain"]
