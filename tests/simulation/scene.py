"""A quiet cluster with one pool and no faults, for tests that tell a short story of their own."""

from shared.model import names
from tests.simulation import clock
from tests.simulation.api_server import merged
from tests.simulation.objects import name_of
from tests.simulation.run import play
from tests.simulation.story import REVISION, PoolRules
from tests.support import manifests

POOL = "general"


def stage(plot):
    """Runs `plot(world, scene)`."""
    return play(1, plot, setting=Scene)


class Scene:
    def __init__(self, world, _):
        self._world, self._server = world, world.server
        self.rules, self.cap, self._events = {}, {}, []
        world.event_listeners.append(lambda event: self._events.append((clock.seconds(), event)))

    def set_up(self):
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        self._server.create("kwoknodeclasses", manifests.node_class(nodeRegistrationDelay="40s") | ready)

    def pool(self, cpu_limit=100, budget="1", consolidate_after="0s", expire_after="Never"):
        """Its nodes have 2 CPUs each."""
        self.rules[POOL] = PoolRules(cpu_limit, budget)
        pool = manifests.node_pool(
            POOL,
            requirements=[
                manifests.requirement(names.CAPACITY_TYPE, names.ON_DEMAND),
                manifests.requirement(names.INSTANCE_TYPE, "c2"),
            ],
            consolidate_after=consolidate_after,
            budget=budget,
            template={"expireAfter": expire_after},
            limits={"cpu": str(cpu_limit)},
        )
        self._server.create("nodepools", pool)

    def edit_pool(self, **spec):
        self._server.patch("nodepools", POOL, {"spec": spec})

    def set_limit(self, cpu):
        self.rules[POOL] = PoolRules(cpu, self.rules[POOL].budget)
        self.edit_pool(limits={"cpu": str(cpu)})

    def drift(self):
        self.edit_pool(template={"metadata": {"labels": {REVISION: "new"}}})

    def deploy(self, name, replicas=1, cpu="1500m", **template):
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
        deployment = manifests.deployment(name, replicas, cpu=cpu, **template)
        self._server.create("deployments", merged(deployment, {"spec": {"strategy": strategy}}))

    def scale(self, name, replicas):
        self._server.patch("deployments", f"default/{name}", {"spec": {"replicas": replicas}})

    def nodes(self):
        return {name_of(node) for node in self._server.all("nodes")}

    def condition(self, kind):
        """Of the pool: its status, reason and message, or None."""
        found = (each for each in self._server.get("nodepools", POOL)["status"]["conditions"] if each["type"] == kind)
        return next(((each["status"], each["reason"], each["message"]) for each in found), None)

    def recorded(self, kind):
        return [event for _, event in self._events if isinstance(event, kind)]

    def time_of(self, wanted):
        return next(at for at, event in self._events if event is wanted)

    def notices(self, reason):
        """Each as `object reason: message`."""
        found = (line.partition(" notice ")[2] for line in self._world.trace)
        return [each for each in found if f" {reason}: " in each]
