"""Plans small cases. Every plan also goes through the independent checker."""

from collections import Counter

from shared.model import names
from shared.model.catalog import Catalog
from shared.planning.planner import plan
from shared.planning.problem import Problem
from tests.support.plan_checker import check_plan
from tests.support.problems import machine, pool

GPU = "nvidia.com/gpu"
SMALL, MEDIUM, LARGE = machine("small", 2, 8, 0.1), machine("medium", 4, 16, 0.2), machine("large", 16, 64, 0.8)
IN_THREE_ZONES = (machine("small", 2, 8, 0.1, zones="abc"), machine("large", 16, 64, 0.8, zones="abc"))
DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def planned(*groups, pools=None, types=(SMALL, MEDIUM, LARGE), **fields):
    problem, catalog = Problem(groups, (pool(),) if pools is None else tuple(pools), **fields), Catalog(tuple(types))
    result = plan(problem, catalog)
    check_plan(problem, catalog, result)
    return result


def bought(result):
    return sorted(each.instance_type for each in result.nodes)


def listed(claim, key=names.INSTANCE_TYPE):
    (values,) = (each.values for each in claim.requirements if each.key == key)
    return values


def new_pods_by(result, key=names.ZONE, group=None):
    """How many pods, of one group or of all, go to new nodes with each value of the label."""
    homes = ((pod, each.node_labels.get(key)) for each in result.nodes for pod in each.pods)
    return dict(Counter(value for pod, value in homes if group is None or pod in group.pods))


def refused(result):
    return sorted(pod for entry in result.unschedulable for pod in entry.pods)


def refusal(result):
    (entry,) = result.unschedulable
    (only,) = entry.refusals
    return only
