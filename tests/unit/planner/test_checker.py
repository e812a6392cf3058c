"""The checker must object to a plan that was made without knowing of a rule, or that refuses a pod for no reason."""

import pytest

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.problem import Problem
from tests.support.manifests import requirement
from tests.support.plan_checker import check_plan
from tests.support.planning import DEDICATED, LARGE, MEDIUM, SMALL, planned
from tests.support.problems import CSI, apart, daemon, near, pods, pool, spread, term, with_volumes


@pytest.mark.parametrize(
    ("group", "setting", "objection"),
    [
        (pods("web", 2, affinity=apart(term("web"))), {}, "clashes"),
        (pods("web", 2, ports=[{"hostPort": 80}]), {}, "clashes"),
        (pods("web", 2, affinity=near(term("db"))), {}, "no order"),
        (pods("web", 2, topologySpreadConstraints=[spread("web", minDomains=2)]), {}, "no order"),
        (with_volumes(pods("web", 2), own=1), {"attach_limits": {CSI: {"": 9, "large": 1}}}, "cannot take"),
        (with_volumes(pods("web", 2), [[requirement(names.ZONE, "a")]]), {}, "cannot take"),
        (pods("web", 2), {"daemons": (daemon("agent"),)}, "cannot take"),
        (pods("web", 2), {"pools": (pool(taints=[DEDICATED]),)}, "cannot take"),
        (pods("web", 2), {"pools": (pool(observed={"small": {"cpu": 1}}),)}, "cannot take"),
        (pods("web", 2), {"pools": (pool(limits={"cpu": 4}),)}, "over a limit"),
        (pods("web", 2), {"pools": (pool(troubled=True), pool("sound"))}, "a sound pool"),
    ],
)
def test_a_broken_rule_is_found(group, setting, objection):
    problem = Problem((group,), **{"pools": (pool(),)} | setting)
    with pytest.raises(AssertionError, match=objection):
        check_plan(problem, Catalog((SMALL, MEDIUM, LARGE)), planned(pods("web", 2)))


def test_a_needless_refusal_is_found():
    group = pods("web", affinity=apart(term("web", names.ZONE)), topologySpreadConstraints=[spread("web")])
    with pytest.raises(AssertionError, match="could be launched"):
        check_plan(Problem((group,), (pool(),)), Catalog((SMALL,)), planned(group, pools=[]))
