"""Parameters and paging that endpoints share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Protocol, TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from services.api import schemas


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


Named = TypeVar("Named", bound=_HasName)
T = TypeVar("T")

NAME: dict[str, Any] = {"max_length": 320, "pattern": r"^[A-Za-z0-9._/-]+$"}
Name = Annotated[str, Field(**NAME)]
Moment = Annotated[AwareDatetime, Field(ge="1970-01-01T00:00:00Z", lt="9999-01-01T00:00:00Z")]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped filter must not pass for no filter

    limit: int = Field(100, ge=1, le=1000)
    cursor: Name | None = Field(None, description="`next_cursor` of the page before.")


def bad_parameter(name: str, why: str) -> RequestValidationError:
    return RequestValidationError([{"type": "value_error", "loc": ("query", name), "msg": why}])


class PagingByPosition(Paging):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="`next_cursor` of the page before.")


def page_by_name(items: Iterable[Named], paging: Paging, describe: Callable[[Named], T]) -> schemas.Page[T]:
    rest = sorted((each for each in items if each.name > (paging.cursor or "")), key=lambda each: each.name)
    return schemas.Page(
        items=[describe(each) for each in rest[: paging.limit]],
        next_cursor=rest[paging.limit - 1].name if len(rest) > paging.limit else None,
    )
