"""Events and figures, in a few words each."""

import msgspec

from services.api import schemas
from shared.events import types as ev
from shared.manifests.wording import counted
from shared.planning.problem import in_words


def offer(bought: ev.Purchase) -> str:
    return f"{bought.instance_type} ({bought.capacity_type}, {bought.zone}) at ${bought.usd_per_hour:.4f} an hour"


def logged(recorded: ev.Recorded) -> schemas.LoggedEvent:
    data = msgspec.to_builtins(recorded.event)
    return schemas.LoggedEvent(at=recorded.at, type=data.pop("type"), writer=recorded.writer, data=data)


def of_wait(noted: ev.PodsWaiting, home: str) -> str:
    return {
        "launching": f"NodeClaim {home} was planned for it",
        "seated": f"{home} has room for it, so no node is launched",
        "scheduler_disagrees": f"kube-scheduler keeps refusing it, though by Joiner's rules it fits on {home}",
        "refused": f"no pool can take it: {in_words(noted.refusals)}",
    }[noted.code]


def of_claim_event(event: ev.Event) -> str:
    match event:
        case ev.ClaimPlanned(expected=expected, replica=True):
            words = f"Planned as {offer(expected.purchase)}, as a replica of its pool"
        case ev.ClaimPlanned(expected=expected):
            words = f"Planned as {offer(expected.purchase)}, for {counted(sum(expected.promised.values()), 'pod')}"
        case ev.LaunchFailed(reason=reason, message=message):
            words = f"The launch failed ({reason}): {message}"
        case ev.ClaimLaunched(purchase=purchase):
            words = f"Launched as {offer(purchase)}"
        case ev.ClaimRegistered(node=node):
            words = f"Registered as Node {node}"
        case ev.ClaimKept(reason=reason, causes=causes):
            words = f"Kept ({reason}): {'; '.join(each.message for each in causes) or 'nothing on the node blocks it'}"
        case ev.RemovalDecided(reason=reason, message=message):
            words = f"Chosen to go ({reason}): {message}"
        case ev.RemovalEnded(outcome=outcome, message=message):
            words = "Its removal is complete" if outcome == "completed" else f"Its removal was called off: {message}"
        case ev.RemovalFailed(message=message):
            words = f"It is left alone for a time: {message}"
        case ev.ClaimDeleting(reason=reason, message=message):
            words = f"Deleting ({reason}): {message}"
        case ev.RebootPlanned(message=message):
            words = f"Chosen for a reboot: {message}"
        case ev.RebootEnded(outcome=outcome, message=message):
            words = f"Its reboot ended ({outcome}): {message}"
        case ev.RoomPlanned(pods=pods):
            words = f"Room was planned for {counted(len(pods), 'pod')}"
        case ev.PodEvicted(pod=pod, forced=forced):
            words = f"Pod {pod} was {'deleted to meet the deadline' if forced else 'evicted'}"
        case ev.ClaimClosed(outcome=outcome):
            words = "Gone" if outcome == "deleted" else "It was never created"
        case _:
            words = _PLAIN.get(type(event), type(event).__name__)
    return f"{words}."


_PLAIN: dict[type, str] = {
    ev.ClaimAdopted: "Adopted, as the log did not know it",
    ev.ClaimCreated: "The NodeClaim was created",
    ev.LaunchRequested: "The cloud was asked for an instance",
    ev.LaunchDoubted: "Its launch keeps failing, so its pods look elsewhere",
    ev.ClaimInitialized: "Ready for pods",
    ev.ClaimHeld: "Held for pods that count on its room",
    ev.HoldReleased: "No pod counts on its room any more",
    ev.RemovalStarted: "Its removal passed the last checks",
    ev.RebootIssued: "Its drain is over, and the cloud is asked to reboot it",
    ev.ClaimSpared: "Spared, as its removal was called off",
}
