"""Keeps a local stack away from real AWS, unless the command line asks for it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from services.cli.stack.errors import StackError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def check_cloud(env: Mapping[str, str], *, real_aws: bool, own_cluster: bool) -> None:
    """To an empty local cluster, every instance of the real one would look like garbage."""
    if real_aws and own_cluster:
        raise StackError("--real-aws needs --kubeconfig, for the cluster that the instances join.")
    # Services read their settings in any case of letters.
    providers, endpoints = (
        [value for name, value in env.items() if name.upper() == wanted]
        for wanted in ("CLOUD_PROVIDER", "AWS_ENDPOINT_URL")
    )
    if real_aws or "aws" not in providers:
        return
    if not (endpoints and all(map(_is_loopback, endpoints))):
        raise StackError(
            "CLOUD_PROVIDER is aws, which would use whatever AWS credentials this shell has. Add --real-aws and "
            "--kubeconfig if you mean that, or set AWS_ENDPOINT_URL to a mock on this machine."
        )


def _is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in _LOOPBACK
    except ValueError:
        return False
