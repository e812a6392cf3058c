"""A service's local copy of the cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar, cast

from shared.model.cluster import Node, PodDisruptionBudget, Service
from shared.model.karpenter import NodeClaim, NodeClassRef, NodePool
from shared.model.meta import KubeObject
from shared.model.names import POD_TEMPLATE_HASH
from shared.model.pods import PodRecord
from shared.model.providers import CLASS_KINDS, CloudProvider, NodeClass, class_ref
from shared.model.storage import VolumeAttachment

Fact = KubeObject | PodRecord
F = TypeVar("F", bound=Fact)


class _Index(Generic[F]):
    def __init__(self, key_of: Callable[[F], str]) -> None:
        self._key_of = key_of
        self._groups: dict[str, dict[str, F]] = {}

    def update(self, old: F | None, new: F | None) -> None:
        if old:
            group = self._groups[key := self._key_of(old)]
            del group[old.uid]
            if not group:
                del self._groups[key]
        if new:
            self._groups.setdefault(self._key_of(new), {})[new.uid] = new

    def copy_from(self, other: "_Index[F]") -> None:
        self._groups = {key: group.copy() for key, group in other._groups.items()}

    def __getitem__(self, key: str) -> Collection[F]:
        return self._groups.get(key, {}).values()


class ClusterView:
    """Holds objects by UID. It may lag the API server, our own writes included."""

    def __init__(self, provider: CloudProvider = "simulated") -> None:
        self.provider, self.class_kind, self._any_class = provider, CLASS_KINDS[provider], class_ref(provider)
        self.class_label = self._any_class.label_key  # a Node that has it is ours
        self.fresh_until: datetime | None = None
        self.changes = 0  # a count, which tells that there were none since an earlier look
        self.in_charge = False  # its holder removes nodes, rather than advising beside Karpenter
        self._by_uid: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        self._by_key: defaultdict[type, dict[str, Any]] = defaultdict(dict)
        self._listeners: defaultdict[type, list[Callable[[Any, Any], None]]] = defaultdict(list)
        self._nodes: _Index[Node] = _Index(lambda node: node.provider_id)
        self._claims: _Index[NodeClaim] = _Index(lambda claim: claim.provider_id)
        self._pods: _Index[PodRecord] = _Index(lambda pod: pod.node_name)
        self._attachments: _Index[VolumeAttachment] = _Index(lambda each: each.spec.node_name)
        self._hash_services: _Index[Service] = _Index(_namespace_if_on_hash)
        self._hash_budgets: _Index[PodDisruptionBudget] = _Index(_namespace_if_on_hash)
        self._indexes: dict[type[Fact], _Index[Any]] = {
            Service: self._hash_services,
            PodDisruptionBudget: self._hash_budgets,
            Node: self._nodes,
            NodeClaim: self._claims,
            PodRecord: self._pods,
            VolumeAttachment: self._attachments,
        }
        for kind, index in self._indexes.items():
            self.on_change(kind, index.update)

    def copy(self, kinds: Iterable[type[Fact]]) -> "ClusterView":
        """Has our objects of those kinds, and none of our listeners. From then on, each changes alone."""
        twin = ClusterView(self.provider)
        for kind in kinds:
            twin._by_uid[kind], twin._by_key[kind] = self._by_uid[kind].copy(), self._by_key[kind].copy()
            if kind in self._indexes:
                twin._indexes[kind].copy_from(self._indexes[kind])
        return twin

    def is_fresh(self, now: datetime) -> bool:
        return self.fresh_until is not None and now < self.fresh_until

    def get(self, kind: type[F], key: str) -> F | None:
        return self._by_key[kind].get(key)

    def all(self, kind: type[F]) -> Collection[F]:
        return self._by_key[kind].values()

    def shared(self, kind: type[F], uid: str, fact: F) -> F:
        """Our own copy if it is equal, so that a replay beside the view does not double its memory."""
        held: F | None = self._by_uid[kind].get(uid)
        return held if held is not None and held == fact else fact

    def owns(self, ref: NodeClassRef) -> bool:
        """Objects that name another provider's class are left alone."""
        return ref.kind == self._any_class.kind and ref.group == self._any_class.group

    def own_pools(self) -> list[NodePool]:
        """By name."""
        return sorted(
            (pool for pool in self.all(NodePool) if self.owns(pool.node_class_ref)), key=lambda pool: pool.name
        )

    def node_class(self, name: str) -> NodeClass | None:
        return self._by_key[self.class_kind].get(name)

    def nodes_with(self, provider_id: str) -> Collection[Node]:
        return self._nodes[provider_id] if provider_id else ()

    def claims_with(self, provider_id: str) -> Collection[NodeClaim]:
        return self._claims[provider_id] if provider_id else ()

    def node_of(self, claim: NodeClaim) -> Node | None:
        """Its Node, if it has exactly one."""
        return _only(self.nodes_with(claim.provider_id))

    def claim_of(self, node: Node) -> NodeClaim | None:
        """Its NodeClaim, if it has exactly one."""
        return _only(self.claims_with(node.provider_id))

    def pods_on(self, node_name: str) -> Collection[PodRecord]:
        return self._pods[node_name] if node_name else ()

    def attachments_on(self, node_name: str) -> Collection[VolumeAttachment]:
        return self._attachments[node_name]

    def unbound_pods(self) -> Collection[PodRecord]:
        return self._pods[""]

    def selecting_on_hash(self, namespace: str) -> tuple[Collection[Service], Collection[PodDisruptionBudget]]:
        """Those whose selector names `pod-template-hash`."""
        return self._hash_services[namespace], self._hash_budgets[namespace]

    def on_change(self, kind: type[F], listener: Callable[[F | None, F | None], None]) -> None:
        """Calls `listener(old, new)` after each change; one of them is None for an arrival or a deletion."""
        self._listeners[kind].append(listener)

    def observe(self, kind: type[F], listener: Callable[[F], None]) -> None:
        """Calls `listener` with each object that is here now, then with each one that changes or goes."""
        self._listeners[kind].append(lambda old, new: listener(cast(F, new or old)))
        for fact in list(self.all(kind)):
            listener(fact)

    def apply(self, kind: type[Fact], uid: str, new: Fact | None) -> None:
        by_uid, by_key = self._by_uid[kind], self._by_key[kind]
        old: Fact | None = by_uid.get(uid)
        if old == new:
            return
        self.changes += 1
        if new is not None:
            by_uid[uid] = new
            if old is None or by_key.get(new.key, old) is old:  # a late word of the old must not hide its namesake
                by_key[new.key] = new
        elif old is not None:
            del by_uid[uid]
            if by_key.get(key := old.key) is old:  # a namesake may have arrived first
                del by_key[key]
        for listener in self._listeners[kind]:
            listener(old, new)

    def replace(self, facts: Mapping[tuple[type[Fact], str], Fact]) -> None:
        """Swaps in a whole new picture. Listeners hear only of what differs."""
        for kind, uid in [(kind, uid) for kind, held in self._by_uid.items() for uid in held]:
            if (kind, uid) not in facts:
                self.apply(kind, uid, None)
        for (kind, uid), fact in facts.items():
            self.apply(kind, uid, fact)


def _namespace_if_on_hash(selecting: Service | PodDisruptionBudget) -> str:
    selector = selecting.spec.selector or {}
    keys = (
        selector
        if isinstance(selector, dict)
        else {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    )
    return selecting.metadata.namespace if POD_TEMPLATE_HASH in keys else ""


def _only(facts: Collection[F]) -> F | None:
    return next(iter(facts)) if len(facts) == 1 else None
