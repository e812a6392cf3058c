"""User data: the user's own, merged with what a node needs to join. Pure."""

from collections.abc import Callable, Mapping

from services.cloud_gateway.aws.classes.problems import ClassProblem
from services.cloud_gateway.aws.classes.user_data import al2023, bottlerocket
from services.cloud_gateway.aws.classes.user_data.bootstrap import Bootstrap

LIMIT_BYTES = 16384  # EC2's, before base64
_SOURCE_LIMIT_BYTES = 16 * LIMIT_BYTES  # merging drops TOML's comments, so a longer source may still fit

FAMILIES: Mapping[str, Callable[[Bootstrap], bytes]] = {
    "AL2023": al2023.render,
    "Bottlerocket": bottlerocket.render,
    "Custom": lambda bootstrap: bootstrap.users_text.encode(),
}


def render(family: str, bootstrap: Bootstrap) -> bytes:
    """The same bytes for the same input, as launch templates are named by content."""
    source = bootstrap.users_text.encode()
    merged = source if len(source) > _SOURCE_LIMIT_BYTES else FAMILIES[family](bootstrap)
    if len(merged) > LIMIT_BYTES:
        message = (
            f"the node's user data comes to {len(merged)} bytes, and EC2 takes {LIMIT_BYTES}: shorten spec.userData"
        )
        raise ClassProblem("UserDataSizeLimitExceeded", message)
    return merged
