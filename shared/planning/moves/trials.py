"""Tries out the removal of some nodes on the planner."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from shared.model.catalog import Catalog
from shared.model.cluster import Node
from shared.model.pod_spec import Pod
from shared.planning.causes import Cause, SearchCode, Subject
from shared.planning.inputs import departing_node
from shared.planning.moves.review import Candidate, Move, Review
from shared.planning.outcomes import charged, with_guests
from shared.planning.planner import plan
from shared.planning.problem import ExistingNode, Plan, PodGroup, Problem, Unschedulable

_MOST_RETRIES = 3


@dataclass(frozen=True)
class Trial:
    targets: Sequence[Candidate]
    plan: Plan

    @property
    def price(self) -> float:
        return sum(each.usd_per_hour for each in self.targets)

    @property
    def saving(self) -> float:
        return self.price - self.plan.usd_per_hour

    @property
    def launched_for(self) -> set[str]:
        return {pod for node in self.plan.nodes for pod in node.pods}

    def surplus(self, usd_per_eviction: float) -> float:
        return self.saving - usd_per_eviction * sum(each.eviction_cost for each in self.targets)

    def bundle(self, usd_per_eviction: float) -> "Trial":
        """The part that has to be one move. The rest go alone, so that a slow launch does not hold them up.

        Each move has to pay by itself, since the others may be called off.
        """
        launched_for = self.launched_for
        bound = [
            each
            for each in self.targets
            if not launched_for.isdisjoint(_pods_of(each)) or each.usd_per_hour < usd_per_eviction * each.eviction_cost
        ]
        part = Trial(bound, self.plan)
        return part if not bound or part.surplus(usd_per_eviction) > 0 else self

    def moves(self, usd_per_eviction: float = 0) -> list[Move]:
        together = tuple(each.node for each in self.bundle(usd_per_eviction).targets)
        alone = [Move((each.node,)) for each in self.targets if each.node not in together]
        return [*alone, Move(together, self.plan.nodes)] if together else alone


class Ground:
    """The cluster as the moves accepted so far will leave it."""

    def __init__(self, review: Review, catalog: Catalog) -> None:
        self.review, self.catalog = review, catalog
        self.kept: dict[str, Cause] = {}
        self.slight_savings: dict[str, float] = {}
        self.cramped: set[str] = set()  # those of them for which limits leave no room
        self.hosts: set[str] = set()  # nodes that moving pods count on
        self._problem = replace(review.problem, cautious=True)
        self._nodes = {node.name: node for node in review.problem.nodes}
        self._taints = {each.pool.name: each.pool.spec.template.spec.taints or () for each in review.problem.pools}
        if waiting := review.problem.groups:
            closed = {*review.closed, *(each.node for each in review.candidates if each.leaving)}
            nodes = tuple(self._closed(each) if each.name in closed else each for each in self._nodes.values())
            self._host(plan(replace(self._problem, nodes=nodes, pools=()), catalog), waiting)

    def attempt(self, targets: Sequence[Candidate], spared: Collection[str] = (), *, sketch: bool = False) -> Trial:
        """Targets whose pods would find no place are left out, with the reason. `spared` nodes get no pods."""
        problem = replace(self._problem, sketch=sketch)
        for _ in range(_MOST_RETRIES):
            result = self._plan(problem, targets, spared) if targets else Plan()
            while len(targets) > 1 and _refused_for(result, "cap", "limits"):  # there may be room for fewer at a time
                targets = targets[: len(targets) // 2]
                result = self._plan(problem, targets, spared)
            reasons = {pod: group.reason for group in result.unschedulable for pod in group.pods}
            if not reasons:
                return Trial(targets, result)
            stuck = {each.node: pod for each in targets for pod in _pods_of(each) if pod in reasons}
            at_limits = {
                pod for group in result.unschedulable if _is_refused(group, "cap", "limits") for pod in group.pods
            }
            self.cramped |= {node for node, pod in stuck.items() if pod in at_limits}
            for node, pod in stuck.items():
                why = f"pod {pod} would find no place: {reasons[pod]}"
                self.kept[node] = Cause("no_place", why, Subject(Pod.KIND, pod))
            targets = [each for each in targets if each.node not in stuck]
        return Trial((), Plan())

    def rehearsed(self, trial: Trial, spared: Collection[str]) -> Trial:
        """With the replacements there, kube-scheduler gives them other pods than planned. Adds what that calls for.

        The workloads that they were bought for leave first, so only those compete for them. What is added draws other
        pods in its turn, so it is rehearsed again.
        """
        launched_for = trial.launched_for
        first = {kind for each in trial.targets for kind, pods in each.pods.items() if launched_for.intersection(pods)}
        leaders = [
            replace(each, pods={kind: each.pods[kind] for kind in first & each.pods.keys()}) for each in trial.targets
        ]
        for _ in range(_MOST_RETRIES):
            launched = (
                ExistingNode(
                    f"(replacement {index})",
                    each.node_labels,
                    each.allocatable,
                    self._taints[each.nodepool],
                    in_flight=True,
                )
                for index, each in enumerate(trial.plan.nodes)
            )
            extra = self._plan(charged(self._problem, trial.plan, self.catalog), leaders, spared, launched)
            if _refused_for(extra, "cap", "limits"):
                why = f"its pods might find no place: {extra.unschedulable[0].reason}"
                self.keep(trial.targets, "no_place", why)
                return Trial((), Plan())
            trial = Trial(trial.targets, replace(trial.plan, nodes=trial.plan.nodes + extra.nodes))
            if not extra.nodes or trial.saving <= 0:
                break
        return trial

    def keep(self, targets: Iterable[Candidate], code: SearchCode, why: str) -> None:
        self.kept |= {each.node: Cause(code, why, Subject(Node.KIND, each.node)) for each in targets}

    def accept(self, trial: Trial) -> None:
        self._host(trial.plan, self._groups(trial.targets))
        for each in trial.targets:
            del self._nodes[each.node]
            self.kept.pop(each.node, None)
        self._problem = charged(self._problem, trial.plan, self.catalog)

    def _plan(
        self,
        problem: Problem,
        targets: Sequence[Candidate],
        spared: Collection[str],
        launched: Iterable[ExistingNode] = (),
    ) -> Plan:
        gone, closed = {each.node for each in targets}, {*self.review.closed, *spared}
        nodes = tuple(
            self._closed(node) if node.in_flight or name in closed else node
            for name, node in self._nodes.items()
            if name not in gone
        )
        problem = replace(problem, groups=self._groups(targets), nodes=(*nodes, *launched))
        if surging := [each for each in targets if each.lingering]:
            departing = (departing_node(self._nodes[each.node], each.lingering) for each in surging)
            shapes = {shape.fingerprint: shape for each in surging for shape in each.lingering}
            problem = replace(
                problem, nodes=(*problem.nodes, *departing), resident_shapes=problem.resident_shapes | shapes
            )
        return plan(problem, self.catalog)

    def _closed(self, node: ExistingNode) -> ExistingNode:
        """It still counts for topology rules, but has no room."""
        return replace(node, allocatable={})

    def _groups(self, targets: Iterable[Candidate]) -> tuple[PodGroup, ...]:
        pods: defaultdict[int, list[str]] = defaultdict(list)
        for each in targets:
            for kind, names in each.pods.items():
                pods[int(kind)] += names
        return tuple(replace(self.review.kinds[kind], pods=tuple(names)) for kind, names in sorted(pods.items()))

    def _host(self, result: Plan, groups: Iterable[PodGroup]) -> None:
        group_of = {pod: group for group in groups for pod in group.pods}
        known = {group.shape.fingerprint: group.shape for group in group_of.values()}
        self._problem = replace(self._problem, resident_shapes=known | self._problem.resident_shapes)
        for name, pods in result.seated.items():
            self._nodes[name] = with_guests(self._nodes[name], [group_of[pod] for pod in pods])
            self.hosts.add(name)


def _refused_for(result: Plan, *codes: str) -> bool:
    return any(_is_refused(group, *codes) for group in result.unschedulable)


def _is_refused(group: Unschedulable, *codes: str) -> bool:
    return any(refusal.code in codes for refusal in group.refusals)


def _pods_of(candidate: Candidate) -> Iterable[str]:
    return (pod for pods in candidate.pods.values() for pod in pods)
