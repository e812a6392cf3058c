"""Every kind of fault on a replicated stack. JOINER_FAULTS asks for a long run of at least that many."""

import os
from contextlib import closing
from itertools import cycle

import pytest

from tests.conftest import STACKS
from tests.faults.replicated import ReplicatedStack
from tests.faults.run import LOSSES, FaultRun
from tests.faults.witness import LIMIT_CPU

FAULTS, SEED = int(os.environ.get("JOINER_FAULTS", 0)), int(os.environ.get("JOINER_SEED", 1))
LEASE_SECONDS = 10 if FAULTS else 2


@pytest.fixture
def run(request, tmp_path):
    """A long run leaves its logs behind."""
    env = {"LEASE_DURATION": f"{LEASE_SECONDS}s"}
    with closing(ReplicatedStack(env=env, state_dir=tmp_path if FAULTS else None)) as stack:
        request.node.stash[STACKS] = [stack]
        print(f"seed {SEED}, logs in {stack.state.folder('logs')}")
        stack.start()
        yield FaultRun(stack, SEED, LEASE_SECONDS)


@pytest.mark.skipif(FAULTS > 0, reason="the long run covers it")
def test_one_of_each_fault_breaks_no_promise(run):
    with run.under_load():
        run.storm()
        run.lose_leaders()
        run.lose_store("wipe NATS")
        run.lose_store("restore Postgres")  # test_faults.py wipes it
    assert not run.witness.complaints
    assert run.witness.most_cpu == LIMIT_CPU and run.witness.events_read


@pytest.mark.skipif(not FAULTS, reason="set JOINER_FAULTS=200")
def test_a_long_run_breaks_no_promise_and_recovers_in_time(run):
    losses = cycle(LOSSES)
    with run.under_load():
        while run.faults < FAULTS:
            run.storm(extra=4)
            run.lose_leaders()
            run.lose_store(next(losses))
    witness = run.witness
    run.say(f"{run.faults} faults, {len(witness.launched)} instances, {witness.events_read} events")
    for name, times in (run.takeovers | run.recoveries).items():
        run.say(f"{name}: {len(times)} times, {min(times):.1f} to {max(times):.1f} s")
    assert not witness.complaints
    assert witness.most_cpu == LIMIT_CPU
    assert max(map(max, run.takeovers.values())) <= 15
    assert max(map(max, run.recoveries.values())) <= 60
