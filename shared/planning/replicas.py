"""Nodes for static pools. The planner chooses them, for placeholders that ask for nothing but a node each."""

from msgspec.structs import replace

from shared.model.catalog import Catalog
from shared.model.meta import Value
from shared.model.pod_spec import Container, ContainerPort, PodSpec
from shared.model.pods import shape_of
from shared.model.taints import Toleration
from shared.planning.outcomes import charged, followed_by, launching
from shared.planning.planner import plan
from shared.planning.problem import NewNode, Plan, PodGroup, PoolState, Problem, Unschedulable

MOST_AT_ONCE = 1000

# No real pod can have this protocol, so placeholders clash only with each other.
_ONE_PER_NODE = Container(ports=(ContainerPort(host_port=1, protocol="replica"),))
_PLACEHOLDER = shape_of("", {}, PodSpec(containers=(_ONE_PER_NODE,), tolerations=(Toleration(operator="Exists"),)))


class Vacancies(Value, frozen=True):
    """With its catalog, all that a replay needs."""

    setting: Problem  # with the one pool, and no pods or nodes
    count: int

    @classmethod
    def of(cls, state: PoolState, count: int, problem: Problem) -> "Vacancies":
        return cls(replace(problem, groups=(), pools=(state,), nodes=(), resident_shapes={}), count)


def fill(vacancies: Vacancies, catalog: Catalog) -> Plan:
    """Its nodes and refusals name no pods."""
    (state,) = vacancies.setting.pools
    growing = replace(state, pool=replace(state.pool, spec=replace(state.pool.spec, replicas=None)))
    group = PodGroup(_PLACEHOLDER, tuple(map(str, range(min(vacancies.count, MOST_AT_ONCE)))))
    found = plan(replace(vacancies.setting, groups=(group,), pools=(growing,)), catalog)
    return Plan(
        tuple(replace(each, pods=()) for each in found.nodes),
        unschedulable=tuple(Unschedulable((), each.refusals) for each in found.unschedulable),
    )


def why_unfilled(found: Plan) -> str:
    return "; ".join(refusal.message for each in found.unschedulable for refusal in each.refusals)


def plan_with_replicas(problem: Problem, catalog: Catalog) -> tuple[Plan, list[str]]:
    """Brings static pools up to size, then plans the pods. Also returns a note on each pool that stays off its size."""
    bought: list[NewNode] = []
    notes = []
    for state in (each for each in problem.pools if each.pool.static):
        name, missing = state.pool.name, (state.pool.spec.replicas or 0) - state.usage.get("nodes", 0)
        if missing < 0:
            notes.append(f"NodePool {name} is {-missing:,} over its replicas. Its scale-down is not planned.")
        elif missing:
            found = fill(Vacancies.of(state, missing, problem), catalog)
            bought += found.nodes
            problem = charged(problem, found, catalog)
            if short := missing - len(found.nodes):
                why = why_unfilled(found) or f"at most {MOST_AT_ONCE:,} are planned at once"
                notes.append(f"NodePool {name} stays {short:,} short of its replicas: {why}.")
    if not bought:
        return plan(problem, catalog), notes
    floor = sum(each.usd_per_hour for each in bought)
    first = Plan(tuple(bought), floor_usd_per_hour=floor)
    return followed_by(first, plan(launching(problem, first), catalog)), notes
