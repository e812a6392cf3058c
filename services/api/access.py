"""Who may ask."""

import secrets
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

Guard = Callable[..., Awaitable[None]]


def token_guard(token: str) -> Guard:
    async def authenticate(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
        sent = given.credentials.encode("latin-1")  # the bytes of the header, as they came
        if not secrets.compare_digest(sent, token.encode()):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "the token is wrong", {"WWW-Authenticate": "Bearer"})

    return authenticate
