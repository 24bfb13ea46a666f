"""How counters store money and time."""

from datetime import UTC, datetime

# Counters add whole numbers, which never drift.
_UNITS_IN_A_DOLLAR = 10**12
KEPT_SECONDS = 400 * 86_400


def of_dollars(usd: float) -> int:
    return round(usd * _UNITS_IN_A_DOLLAR)


def as_dollars(units: int) -> float:
    return round(units / _UNITS_IN_A_DOLLAR, 10)


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def end_of_day(moment: float) -> int:
    return (int(moment) // 86_400 + 1) * 86_400


def end_of_month(moment: float) -> int:
    now = datetime.fromtimestamp(moment, UTC)
    return int(datetime(now.year + now.month // 12, now.month % 12 + 1, 1, tzinfo=UTC).timestamp())
