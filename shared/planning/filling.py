"""Fills many nodes at once, each on its own, from the same waiting pods."""

import numpy as np

from shared.planning.columns import Amounts


def fill(room: Amounts, waiting: Amounts, requests: Amounts) -> Amounts:
    """How many pods of each demand each node would take.

    `room` is by node and resource, `waiting` by node and demand, and `requests` by demand and resource, with the
    demands that matter most first. A node gets one pod of the first demand that waits for it, then a cross-section of
    all that wait, as kube-scheduler's queue would give it, then whatever else fits.
    """
    free, left = room.copy(), waiting.copy()
    with np.errstate(divide="ignore", invalid="ignore"):  # a resource that is not asked for sets no bound
        _add((left > 0) & (np.cumsum(left > 0, axis=1) == 1), free, left, requests)
        share = np.fmin.reduce(free / (left @ requests), axis=1, initial=1)
        # Rounding the running sum lets demands that are each too few for a whole pod take turns.
        cross_section = np.diff(np.floor(np.cumsum(left * share[:, None], axis=1)), axis=1, prepend=0)
        _add(cross_section, free, left, requests)
        while _add(left, free, left, requests):
            pass
    return waiting - left


def _add(wanted: np.ndarray, free: Amounts, left: Amounts, requests: Amounts) -> bool:
    """Moves the longest run of wanted pods that fits from `left` onto each node. Says whether any moved."""
    counts = np.minimum(wanted, left)
    for resource in range(requests.shape[1]):
        np.fmin(counts, free[:, resource, None] / requests[:, resource], out=counts)
    demands = np.flatnonzero((counts >= 1).any(axis=0))
    if not len(demands):
        return False
    counts, requests = np.floor(counts[:, demands]), requests[demands]
    fits = np.ones(counts.shape, np.bool_)
    for resource in range(requests.shape[1]):
        fits &= np.cumsum(counts * requests[:, resource], axis=1) <= free[:, resource, None]
    counts *= fits
    left[:, demands] -= counts
    free -= counts @ requests
    return bool(counts.any())
