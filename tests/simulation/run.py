"""One run from start to end: stormy days, the calm after them, and then stillness."""

import asyncio
import os
from functools import partial

from tests.simulation import clock
from tests.simulation.clock import DAY, HOUR, MINUTE, VirtualLoop
from tests.simulation.invariants import Invariants
from tests.simulation.leftovers import leftovers
from tests.simulation.story import FREEZE_FOR, Story
from tests.simulation.world import World

_QUIET = FREEZE_FOR + 30 * MINUTE  # a shorter lull may only be a budget's freeze
_LONGEST_SETTLING, _STILL = 10 * HOUR, 3 * HOUR
_TRACE_LINES = 150


def simulate(seed, days, lull_hours=1):
    chosen = f"SIMULATION_SEEDS={seed} SIMULATION_DAYS={days} SIMULATION_LULL_HOURS={lull_hours}"
    return play(seed, partial(_storm_and_calm, days=days, lull_hours=lull_hours), chosen)


def play(seed, plot, how_to_repeat="run this test", setting=Story):
    """Returns the world as `plot(world, story)` left it. Raises AssertionError, with the end of the trace."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(_play(seed, plot, how_to_repeat, setting))


async def _play(seed, plot, how_to_repeat, setting):
    world = World(seed)
    story = setting(world, seed)
    Invariants(world, story.rules, story.cap)
    with world.in_charge():
        story.set_up()
        world.start()
        await asyncio.wait([world.spawn(plot(world, story)), world.failure], return_when=asyncio.FIRST_COMPLETED)
        await world.stop()
    if world.failure.done():
        error = world.failure.exception()
        hashing = os.environ.get("PYTHONHASHSEED", "random")
        error.add_note("\n".join(world.trace[-_TRACE_LINES:]))
        error.add_note(f"To repeat: {how_to_repeat} (PYTHONHASHSEED was {hashing})")
        error.world = world
        raise error
    return world


async def _storm_and_calm(world, story, days, lull_hours):
    await story.unfold(days * DAY, lull_hours * HOUR)
    try:
        async with asyncio.timeout(_LONGEST_SETTLING):
            await story.calm_down()
            calm_at = clock.seconds()
            while (left := max(calm_at, world.last_write_at) + _QUIET - clock.seconds()) > 0:
                await asyncio.sleep(left + 1)
    except TimeoutError:
        world.fail(f"the fleet does not converge: {list(leftovers(world, story.rules))}")
    if amiss := list(leftovers(world, story.rules)):
        world.fail(f"at rest, {'; '.join(amiss)}")
    rested_at = clock.seconds()
    await asyncio.sleep(_STILL)
    if world.last_write_at > rested_at:
        world.fail("the fleet did not stay still")
