"""Writes by simulated machines. They are the world's doing, not Joiner's, so they bypass its effects."""

from http import HTTPStatus

from shared.runtime.kube import JSON, Kube, KubeError

STRATEGIC_PATCH = "application/strategic-merge-patch+json"


async def write(
    kube: Kube, method: str, path: str, body: object, content_type: str = JSON, unless: int = HTTPStatus.NOT_FOUND
) -> bool:
    """False if the server answers with the status `unless`."""
    try:
        await kube.request(method, path, body, content_type=content_type)
    except KubeError as error:
        if error.status != unless:
            raise
        return False
    return True
