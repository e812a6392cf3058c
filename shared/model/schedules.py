"""Cron schedules in the dialect of Karpenter's budgets, in UTC.

cronsim does the calendar work, but speaks Debian's dialect. Karpenter's differs in these ways:
`?` means `*`; weekdays end at 6; there are no seconds, `L` or `#`; and a day field such as `*/2` counts as restricted,
so it is an alternative to the other day field, not a second condition.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache

from cronsim import CronSim, CronSimError
from cronsim.cronsim import Field

SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

_LONGEST_SCHEDULE = 1000
_BOUNDS = {Field.MINUTE: (0, 59), Field.HOUR: (0, 23), Field.DAY: (1, 31), Field.MONTH: (1, 12), Field.DOW: (0, 6)}
_TERM = re.compile(r"(?:[*?]|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>[0-9]+))?")


def next_hit(schedule: str, after: datetime) -> datetime | None:
    """None if the schedule names a day that no year has. Raises ValueError if it cannot be read."""
    expression = _in_debian_dialect(schedule)
    try:
        return next(CronSim(expression, after.astimezone(UTC)), None)
    except CronSimError:  # each field is valid, so this is a date such as 30 February
        return None


@lru_cache(maxsize=1024)
def _in_debian_dialect(schedule: str) -> str:
    if len(schedule) > _LONGEST_SCHEDULE:
        raise ValueError(f"the schedule has {len(schedule)} characters; at most {_LONGEST_SCHEDULE} are allowed")
    texts = SHORTHANDS.get(schedule.strip(), schedule).upper().split()
    if len(texts) != len(_BOUNDS):
        raise ValueError(f"{schedule!r} is neither five cron fields nor one of {', '.join(SHORTHANDS)}")
    try:
        return " ".join(_field(field, text) for field, text in zip(_BOUNDS, texts, strict=True))
    except CronSimError as error:
        raise ValueError(f"{schedule!r} is not a cron schedule: {str(error).lower()}") from error


def _field(field: Field, text: str) -> str:
    terms = [_term(field, term) for term in text.split(",") if term]
    if not terms:
        raise CronSimError(field.msg())
    return "*" if "*" in terms else ",".join(terms)


def _term(field: Field, text: str) -> str:
    """A bare `*`, or a range with both ends spelled out: the two forms that both dialects read alike."""
    term = _TERM.fullmatch(text)
    if not term:
        raise CronSimError(field.msg())
    lowest, highest = _BOUNDS[field]
    step = int(term["step"] or 1)
    if not term["first"] and step == 1:
        return "*"
    first = field.int(term["first"]) if term["first"] else lowest
    last = field.int(term["last"]) if term["last"] else highest if term["step"] else first
    if not (first <= last <= highest and step):
        raise CronSimError(field.msg())
    return f"{first}-{last}/{step}"
