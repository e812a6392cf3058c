"""What failed launches and timeouts make of a pool's standing."""

from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest

from services.nodeclaim_lifecycle.launch import launch
from shared.events import setbacks
from shared.events import types as ev
from shared.events.revisions import current_revision
from shared.model.karpenter import NodePool
from shared.runtime.cloud import CloudError
from tests.support.spine import NOW, PURCHASE, MemoryLog, claim, edited, fresh_view, node_class, planned, pool

MINUTE = timedelta(minutes=1)


class World(MemoryLog):
    def __init__(self):
        super().__init__()
        self.view, self.claims = fresh_view(pool(), node_class()), 0

    @property
    def revision(self):
        return current_revision(self.view, self.view.get(NodePool, "default"))

    @property
    def standing(self):
        return setbacks.standing_of(self.view.get(NodePool, "default"), self.view, self.state, self.now)

    def plan(self):
        self.claims += 1
        self.now += timedelta(milliseconds=1)
        self.record(event := planned(f"claim-{self.claims}"))
        return event.manifest

    def launched(self):
        new = self.plan()
        self.record(ev.ClaimLaunched(new.name, "instance", PURCHASE, self.revision))
        return new

    def time_out(self, *claims):
        for each in claims:
            self.record(*setbacks.timed_out(each, "it never joined", self.view, self.state))

    async def fail(self, target, kind, sold_out=()):
        """Through the real launch stage. Returns the claim as it would be written."""

        async def refuse(_):
            raise CloudError(kind, "no")

        async def record(*events):
            self.record(*events)

        async def listed():
            return sold_out

        async def delete_claim(*_):
            self.standing_at_deletion = self.standing

        step = await launch(
            SimpleNamespace(
                view=self.view,
                state=self.state,
                now=lambda: self.now,
                gate=SimpleNamespace(record=record, try_record=record),
                effects=SimpleNamespace(launch=refuse, notify=lambda *_: None),
                cloud=SimpleNamespace(sold_out=listed),
                delete_claim=delete_claim,
            ),
            target,
        )
        return step and claim(target.name, status={"conditions": [msgspec.to_builtins(step.condition)]})


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("kind", "sold_out", "troubled"),
    [
        ("failed", [], [True, True]),
        ("nodeclass_not_ready", [], [True, True]),
        ("unavailable", [], [False, False]),
        ("insufficient_capacity", [], [False, True]),
        ("insufficient_capacity", [("other", "a", "on-demand")], [False, True]),
        ("insufficient_capacity", [("small", "a", "on-demand")], [False, False]),
    ],
)
async def test_which_launch_errors_trouble_a_pool(world, kind, sold_out, troubled):
    for expected in troubled:
        await world.fail(world.plan(), kind, sold_out)
        assert bool(world.standing.trouble) == expected
        assert getattr(world, "standing_at_deletion", world.standing) == world.standing
    assert world.standing.backoff_until is None


@pytest.mark.parametrize(
    ("kinds", "doubtful"),
    [(["failed"], False), (["failed"] * 2, True), (["unavailable"] * 3, False), (["unavailable", "failed"], False)],
)
async def test_a_claim_is_doubted_once_the_cloud_has_turned_it_down_twice(world, kinds, doubtful):
    target = world.plan()
    for kind in kinds:
        target = await world.fail(target, kind)
    assert world.state.claims[target.name].doubtful == doubtful
    world.record(ev.ClaimLaunched(target.name, "instance", PURCHASE))
    assert not world.state.claims[target.name].doubtful


async def test_trouble_lasts_while_launches_fail_at_one_event_a_minute_and_then_lapses(world):
    target = world.plan()
    for _ in range(60):
        await world.fail(target, "failed")
        world.now += MINUTE / 6
        assert world.standing.trouble and not [*setbacks.outlived(world.view, world.state, world.now)]
    assert world.count(ev.PoolSetBack) == 10

    world.now += setbacks.TROUBLE_TIME
    assert not world.standing.trouble
    world.record(*setbacks.outlived(world.view, world.state, world.now))
    assert not world.state.setbacks


def test_the_back_off_doubles_with_each_round_of_timeouts_up_to_a_bound(world):
    minutes = []
    for _ in range(70):
        world.time_out(world.launched(), world.launched(), world.launched())
        assert world.standing.trouble
        until = world.standing.backoff_until or world.now
        minutes.append((until - world.now) / MINUTE)
        world.now = until
        assert world.standing.trouble and not world.standing.backoff_until
        world.now += setbacks.TROUBLE_TIME
        world.record(*setbacks.outlived(world.view, world.state, world.now))
        assert world.standing == setbacks.Standing()
    assert minutes == [0, 2, 4, 8, 16] + [30] * 65


@pytest.mark.parametrize("cure", [None, pool(), node_class()], ids=["success", "pool-edit", "class-edit"])
def test_a_success_or_an_edit_ends_the_back_off_and_the_count(world, cure):
    for _ in range(2):
        world.time_out(world.launched())
    assert world.standing.backoff_until > NOW
    earlier = world.launched()
    if cure:
        world.view.apply(type(cure), cure.uid, edited(cure))
        world.time_out(earlier)
    else:
        world.record(*setbacks.succeeded(world.revision, world.state, "join"))
    assert world.standing == setbacks.Standing()
    world.record(*setbacks.outlived(world.view, world.state, world.now))
    assert not [stream for stream in world.state.streams if stream.startswith("setbacks/")]

    world.time_out(world.launched())
    assert world.standing.backoff_until is None
