"""CapacityBuffers under the real services: filled, kept, given up to real pods, and still when nothing changes."""

import asyncio

from prometheus_client import REGISTRY

from services.cloud_gateway.simulated.faults import LAUNCH_ERROR
from shared.events import types as ev
from shared.model import names
from shared.runtime.feature_gates import FeatureGates
from tests.simulation import clock
from tests.simulation.clock import MINUTE
from tests.simulation.run import play
from tests.simulation.scene import POOL, Scene
from tests.support import manifests
from tests.support.metrics import samples, scrape, total

FITS, NEEDS_MORE = "FitsExistingCapacity", "RequiresNewCapacity"


def passes():
    return REGISTRY.get_sample_value("joiner_workqueue_reconciles_total", {"queue": "buffers", "result": "ok"})


class Buffered(Scene):
    def set_up(self):
        super().set_up()
        gates = self._world.watcher.gates = FeatureGates(capacity_buffer=True)
        for each in self._world.processes.values():
            each.settings = each.settings.model_copy(update={"feature_gates": gates})

    def buffer(self, name, replicas, **template):
        self._server.create("podtemplates", manifests.pod_template(name, **template))
        self._server.create("capacitybuffers", manifests.capacity_buffer(name, replicas=replicas))

    def resize(self, name, replicas):
        self._server.patch("capacitybuffers", f"default/{name}", {"spec": {"replicas": replicas}})

    def allow(self, *types):
        wanted = {names.CAPACITY_TYPE: [names.ON_DEMAND], names.INSTANCE_TYPE: types}
        self.edit_pool(template={"spec": {"requirements": [manifests.requirement(k, *v) for k, v in wanted.items()]}})

    def verdict(self, name):
        found = self._server.get("capacitybuffers", f"default/{name}")["status"]["conditions"]
        return next(each["reason"] for each in found if each["type"] == "Provisioning")

    def types(self):
        return sorted(each["metadata"]["labels"][names.INSTANCE_TYPE] for each in self._server.all("nodes"))

    def all_run(self):
        return all(each["status"]["phase"] == "Running" for each in self._server.all("pods"))

    async def stays_still(self):
        since, before = clock.seconds(), passes()
        await asyncio.sleep(6 * MINUTE)
        assert self._world.last_write_at < since
        assert passes() - before <= 20  # the recheck, and little else


def stage(plot, seed=1):
    play(seed, plot, setting=Buffered)


def test_a_buffers_conditions_are_metrics_until_it_is_deleted():
    present, changes = (f"operator_capacitybuffer_status_condition_{each}" for each in ("count", "transitions_total"))

    async def plot(world, scene):
        scene.pool()
        scene.buffer("spare", 1, cpu="1500m")
        await asyncio.sleep(2 * MINUTE)
        full, told = await scrape(), len(scene.notices("Provisioning"))
        own = {"namespace": "default", "name": "spare", "status": "True"}
        assert [each.labels for each in samples(full, present)] == [
            own | {"type": "ReadyForProvisioning", "reason": "Resolved"},
            own | {"type": "Provisioning", "reason": FITS},
        ]

        scene.resize("spare", 0)
        await asyncio.sleep(MINUTE)
        empty, emptied = await scrape(), {"type": "Provisioning", "status": "False", "reason": "BufferEmpty"}
        assert total(empty, present, **emptied) == 1
        assert total(empty, changes, **emptied) - total(full, changes, **emptied) == 1
        assert len(scene.notices("Provisioning")) == told + 1

        world.server.delete("capacitybuffers", "default/spare")
        await asyncio.sleep(5)
        assert not samples(await scrape(), present)

    stage(plot)


def test_a_buffer_is_filled_kept_refilled_rolled_and_given_back():
    async def plot(_, scene):
        scene.pool()
        scene.buffer("spare", 2, cpu="1500m")
        await asyncio.sleep(8 * MINUTE)
        first = scene.nodes()
        assert len(first) == 2 and scene.verdict("spare") == FITS
        assert {each.causes[0].code for each in scene.recorded(ev.ClaimKept)[-2:]} == {"capacity_buffer"}
        await scene.stays_still()

        scene.deploy("web")
        await asyncio.sleep(20)
        assert scene.all_run()  # a new node would take 40 s
        await asyncio.sleep(8 * MINUTE)
        assert len(scene.nodes()) == 3 and first < scene.nodes() and not scene.recorded(ev.RemovalDecided)

        before = scene.nodes()
        scene.drift()
        await asyncio.sleep(20 * MINUTE)
        assert len(scene.nodes()) == 3 and before.isdisjoint(scene.nodes()) and scene.verdict("spare") == FITS

        scene.resize("spare", 0)
        await asyncio.sleep(5 * MINUTE)
        assert len(scene.nodes()) == 1 and scene.verdict("spare") == "BufferEmpty"

    stage(plot)


def test_consolidation_leaves_room_for_the_buffer_and_no_more():
    async def plot(_, scene):
        scene.pool(consolidate_after="2m")
        scene.allow("c2", "c4", "c8")
        scene.deploy("web", 7, cpu="900m", memory="100Mi")
        await asyncio.sleep(3 * MINUTE)
        assert scene.types() == ["c8"]
        scene.scale("web", 1)
        await asyncio.sleep(MINUTE)
        scene.buffer("spare", 3, cpu="900m", memory="100Mi")
        await asyncio.sleep(10 * MINUTE)
        assert scene.types() == ["c4"] and scene.verdict("spare") == FITS
        await scene.stays_still()

    stage(plot)


def test_a_buffer_gives_a_pools_limit_up_to_real_pods_but_not_to_one_that_could_never_fit():
    async def plot(_, scene):
        scene.pool(cpu_limit=6)
        scene.buffer("spare", 5, cpu="1500m")
        await asyncio.sleep(3 * MINUTE)
        scene.allow("c2", "c4", "c8")
        scene.deploy("huge", cpu="7")
        await asyncio.sleep(8 * MINUTE)
        assert scene.types() == ["c2"] * 3 and scene.verdict("spare") == NEEDS_MORE
        await scene.stays_still()

        scene.scale("huge", 0)
        scene.deploy("large", cpu="3")
        await asyncio.sleep(10 * MINUTE)
        assert scene.all_run() and scene.types() == ["c2", "c4"]
        await scene.stays_still()

    stage(plot)


def test_a_claim_that_cannot_launch_is_kept_while_its_buffer_wants_it():
    async def plot(world, scene):
        world.server.patch("kwoknodeclasses", "default", {"metadata": {"annotations": {LAUNCH_ERROR: "no quota"}}})
        scene.pool()
        scene.buffer("spare", 1)
        await asyncio.sleep(3 * MINUTE)
        assert len(scene.recorded(ev.ClaimPlanned)) == 1 and scene.verdict("spare") == NEEDS_MORE
        world.server.delete("capacitybuffers", "default/spare")
        await asyncio.sleep(MINUTE)
        assert not world.server.all("nodeclaims")

    stage(plot)


def test_mixed_buffers_beside_real_pods_come_to_rest():
    async def plot(world, scene):
        scene.pool(budget="100%")
        scene.allow("c2", "c4", "m4", "c8")
        for name in "abc":
            size = {"cpu": f"{world.random.randrange(2, 25)}00m", "memory": f"{world.random.randrange(1, 5)}Gi"}
            apart = {"topologyKey": names.HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}
            rules = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
            scene.buffer(name, world.random.randrange(1, 6), **size, affinity=rules if name == "a" else {})
        scene.deploy("web", 9, cpu="700m")
        await asyncio.sleep(3 * MINUTE)
        scene.scale("web", 4)
        await asyncio.sleep(17 * MINUTE)
        assert scene.all_run() and {scene.verdict(name) for name in "abc"} == {FITS}
        assert {each.manifest.pool_name for each in scene.recorded(ev.ClaimPlanned)} == {POOL}
        await scene.stays_still()

    stage(plot, seed=0)
