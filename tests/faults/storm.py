"""Faults that overlap. Each part of the stack has one at a time."""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from services.cli.run import SERVICES
from services.cloud_gateway.simulated.faults import LAUNCH_ERROR, SLOW_LAUNCH, SOLD_OUT
from tests.faults.witness import AWAY
from tests.support.waiting import eventually

_CLOUD = {"error": (LAUNCH_ERROR, "out of order"), "timeout": (SLOW_LAUNCH, "12s"), "shortage": (SOLD_OUT, "*")}
KINDS = [
    *((verb, part) for verb in ("kill", "freeze") for part in (*SERVICES, "postgres", "nats", "kube-apiserver")),
    *((verb, "cloud") for verb in _CLOUD),
]


@dataclass(frozen=True)
class Fault:
    at: float
    verb: str
    part: str
    seconds: float
    choice: int  # of 0 to 2: which NATS server, and 2 is a service's standby


def forecast(dice, extra, lease_seconds):
    """Every kind, and `extra` more. About half of the freezes outlast a lease."""
    kinds, faults, at = KINDS + dice.choices(KINDS, k=extra), [], 0
    for verb, part in dice.sample(kinds, len(kinds)):
        at += dice.uniform(0, 0.35) * lease_seconds
        leases = dice.uniform(0, 0.3) if verb == "kill" else dice.uniform(0.3, 1.6)
        faults.append(Fault(at, verb, part, leases * lease_seconds, dice.randrange(3)))
    return faults


class Storm:
    def __init__(self, stack, witness, teams, say):
        self._stack, self._witness, self._teams, self._say = stack, witness, teams, say
        self._busy = defaultdict(threading.Lock)
        self.backed_up = []  # events that the last backup must hold

    def blow(self, faults):
        with ThreadPoolExecutor(len(faults)) as threads:
            list(threads.map(self._strike, faults, [self._busy[each.part] for each in faults]))

    def _strike(self, fault, turn):
        time.sleep(fault.at)
        with turn:
            name = self._victim(fault)
            self._say(f"{fault.verb} {name} for {fault.seconds:.1f} s")
            if fault.part == "cloud":
                self._trouble_cloud(*_CLOUD[fault.verb], fault.seconds)
            elif fault.verb == "freeze":
                self._stack.freeze(name)
                time.sleep(fault.seconds)
                self._stack.thaw(name)
            else:
                self._kill(name, fault.seconds)

    def _victim(self, fault):
        if fault.part in SERVICES:
            return self._stack.leader_first(fault.part)[fault.choice == 2]
        if fault.part == "nats":
            servers = self._stack.nats.names
            return (self._stack.nats.holders() or servers)[0] if fault.choice else servers[int(fault.at) % 3]
        return fault.part

    def _kill(self, name, seconds):
        if name == "postgres":
            with self._witness.log_lock:
                self._stack.crash_postgres()
                self.backed_up = list(self._witness.committed)
        else:
            self._stack.kill(name, keep_down=True)
        time.sleep(seconds)
        if name in ("postgres", "kube-apiserver"):
            self._stack.revive(name)
        else:
            self._stack.process(name).start()

    def _trouble_cloud(self, annotation, value, seconds):
        def annotate(text):
            try:
                for team in self._teams:
                    team.simulate(annotation, text)
            except AWAY:
                return False
            return True

        eventually(lambda: annotate(value), timeout=120)
        time.sleep(seconds)
        eventually(lambda: annotate(None), timeout=120)
