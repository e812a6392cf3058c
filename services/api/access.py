"""Who may ask: the holder of one token, or whoever Kubernetes vouches for."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Annotated, NamedTuple

import msgspec
import structlog
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from shared.model.meta import Json
from shared.runtime.kube import ACCESS_REVIEWS, TOKEN_REVIEWS, Kube, KubeError

Guard = Callable[..., Awaitable[None]]
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]

VERDICT_LIFE = timedelta(seconds=10)
MOST_VERDICTS = 1024
_CONCURRENT_REVIEWS, _REVIEW_SECONDS = 8, 10
_GROUP = "joiner.sh"

logger = structlog.get_logger()


class _Right(NamedTuple):
    """On a resource that exists only in RBAC. Our paths would not do: every user may get `/api/*`."""

    verb: str
    resource: str


class _Denial(NamedTuple):
    status: HTTPStatus
    detail: str

    def error(self) -> HTTPException:
        challenge = {"WWW-Authenticate": "Bearer"} if self.status == HTTPStatus.UNAUTHORIZED else None
        return HTTPException(self.status, self.detail, challenge)


_READ, _PLAN = _Right("get", "reports"), _Right("create", "plans")
_WRONG_TOKEN = _Denial(HTTPStatus.UNAUTHORIZED, "the token is wrong")


def token_guard(token: str) -> Guard:
    async def authenticate(given: Bearer) -> None:
        if not secrets.compare_digest(_as_sent(given), token.encode()):
            raise _WRONG_TOKEN.error()

    return authenticate


def kubernetes_guard(kube: Kube, now: Callable[[], datetime]) -> Guard:
    verdicts: dict[tuple[bytes, _Right], tuple[datetime, _Denial | None]] = {}  # the oldest first
    slots = asyncio.Semaphore(_CONCURRENT_REVIEWS)

    async def authorize(given: Bearer, request: Request) -> None:
        right = _READ if request.method in ("GET", "HEAD") else _PLAN
        key, asked_at = (hashlib.sha256(_as_sent(given)).digest(), right), now()
        until, denial = verdicts.get(key, (asked_at, None))
        if asked_at >= until:
            try:
                async with asyncio.timeout(_REVIEW_SECONDS), slots:
                    denial = await _judge(kube, given.credentials, right)
            except (KubeError, TimeoutError, msgspec.DecodeError) as error:
                logger.error("cannot review a token", error=str(error) or "timed out")
                raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "Kubernetes could not review the token") from None
            verdicts.pop(key, None)
            verdicts[key] = asked_at + VERDICT_LIFE, denial
            if len(verdicts) > MOST_VERDICTS:
                del verdicts[next(iter(verdicts))]
        if denial:
            raise denial.error()

    return authorize


async def _judge(kube: Kube, token: str, right: _Right) -> _Denial | None:
    identity = await _review(kube, TOKEN_REVIEWS, {"token": token})
    if identity.get("authenticated") is not True:
        return _WRONG_TOKEN
    user = identity["user"]
    subject = {"user": user.get("username"), **{name: user.get(name) for name in ("uid", "groups", "extra")}}
    access = await _review(kube, ACCESS_REVIEWS, subject | {"resourceAttributes": {"group": _GROUP, **right._asdict()}})
    if access.get("allowed") is True:
        return None
    return _Denial(HTTPStatus.FORBIDDEN, f"{subject['user']} may not {right.verb} {right.resource}.{_GROUP}")


async def _review(kube: Kube, path: str, spec: Json) -> Json:
    status: Json = msgspec.json.decode(await kube.request("POST", path, {"spec": spec}), type=dict).get("status", {})
    return status


def _as_sent(given: HTTPAuthorizationCredentials) -> bytes:
    return given.credentials.encode("latin-1")
