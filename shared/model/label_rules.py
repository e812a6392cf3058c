"""How label keys and values are spelled, and which keys a pool may not use."""

import difflib
import re

from shared.model import ec2_names, names

# Python, the API server and CEL all read these patterns alike.
NAME_PATTERN = r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
KEY_PATTERN = rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{NAME_PATTERN}"

LONGEST_NAME = 63
LONGEST_PREFIX = 253

KARPENTER_DOMAIN = "karpenter.sh"
KWOK_DOMAIN = "karpenter.kwok.sh"
KWOK_INSTANCE_LABELS = tuple(f"{KWOK_DOMAIN}/instance-{trait}" for trait in ("cpu", "family", "memory", "size"))
AWS_LABELS = (*ec2_names.MACHINE_LABELS, ec2_names.NODE_CLASS)

# The reserved domains, and the keys in each that are open to pools.
_OPEN_KEYS = {KARPENTER_DOMAIN: (names.CAPACITY_TYPE,), KWOK_DOMAIN: KWOK_INSTANCE_LABELS, ec2_names.DOMAIN: AWS_LABELS}
_MOST_KEYS_LISTED = 4

_NAME_SHAPE = "letters, digits, '-', '_' and '.', with a letter or digit at both ends"


def check_key(key: str) -> None:
    prefix, _, name = key.rpartition("/")
    if len(prefix) > LONGEST_PREFIX:
        raise ValueError(f"the part before '/' has {len(prefix)} characters; at most {LONGEST_PREFIX} are allowed")
    _check_length(name)
    if not re.fullmatch(KEY_PATTERN, key):
        raise ValueError(f"{key!r} must be {_NAME_SHAPE}, after an optional prefix such as example.com/")


def check_value(value: str) -> None:
    _check_length(value)
    if value and not re.fullmatch(NAME_PATTERN, value):
        raise ValueError(f"{value!r} must be {_NAME_SHAPE}")


def check_pool_key(key: str) -> None:
    """For the keys of a pool's labels and requirements."""
    check_key(key)
    if key in (names.HOSTNAME, names.NODEPOOL):
        raise ValueError(f"{key!r} is restricted: it is set on each node automatically")
    prefix = key.rpartition("/")[0]
    for domain, open_keys in _OPEN_KEYS.items():
        if f".{prefix}".endswith(f".{domain}") and key not in open_keys:
            if len(open_keys) > _MOST_KEYS_LISTED:
                (nearest,) = difflib.get_close_matches(key, open_keys, 1, cutoff=0)
                raise ValueError(f"{key!r} is restricted: {domain} has no such label. The nearest is {nearest}")
            raise ValueError(f"{key!r} is restricted: under {domain}, a pool may use only {', '.join(open_keys)}")


def _check_length(name: str) -> None:
    if len(name) > LONGEST_NAME:
        raise ValueError(f"'{name[:20]}...' has {len(name)} characters; at most {LONGEST_NAME} are allowed")
