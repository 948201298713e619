"""Values of each kind, with the awkward ones well represented."""

from __future__ import annotations

import math
import random
from datetime import datetime, timezone
from typing import Any

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

HOUR = 3_600_000
EXTREME_INTS = [2**31 - 1, -(2**31), Int64(2**31), Int64(2**53 + 1), Int64(2**63 - 1), Int64(-(2**63))]
DOUBLES = [0.0, -0.0, 0.5, -0.5, 1.0, 2.5, -1.5, 1e-7, 1e15, 1e21, 1234567.5, 5e-324, 1.7e308]
DECIMALS = ["0", "-0.0", "1", "2.50", "-3.5", "1E+40", "1E-6176", "NaN", "Infinity"]
NUMERALS = [
    *"0 12 -7 +3 1.5 .5 5. 1e3 1E-2 1e400 1e-400 0x1F NaN inf -Infinity 2147483648 1e 0e9999".split(),
    " 1",
    "9223372036854775808",
    "1." + "5" * 40,
    "65a1b2c3d4e5f60718293a4b",
]
# Each zone has moments at which its clock changes: by an hour, at midnight, by half an hour or by a day.
ZONES = {
    "America/New_York": ["2021-03-14T07:00", "2021-11-07T06:00", "1883-11-18T17:00", "2100-11-07T06:00"],
    "Europe/London": ["2021-03-28T01:00", "2021-10-31T01:00"],
    "Europe/Berlin": ["2021-03-28T01:00", "2021-10-31T01:00"],
    "America/Sao_Paulo": ["2017-10-15T03:00", "2018-02-18T02:00"],
    "America/Havana": ["2021-03-14T05:00", "2021-11-07T05:00"],
    "Australia/Lord_Howe": ["2021-04-03T15:00", "2021-10-02T15:30"],
    "Pacific/Apia": ["2011-12-30T10:00"],
    "Asia/Kathmandu": ["1985-12-31T18:30"],
    "UTC": ["2020-02-29T00:00", "2021-01-01T00:00", "1970-01-01T00:00"],
    "GMT": ["2000-01-01T00:00"],
    "+05:30": ["2024-01-31T18:30"],
    "-0800": ["2024-12-30T08:00"],
    "+00": ["2016-01-03T00:00"],
}
FAR_INSTANTS = [-62167219200001, -62135596800001, 253402300799999, 253402300800000, 10**15, -(10**15)]
ODD: list[Any] = [
    None, None, True, False, [], {}, "", "utc", "+1", "EST", MinKey(), MaxKey(), Timestamp(1_600_000_000, 7),
    ObjectId("65a1b2c3d4e5f60718293a4b"), Binary(b"ab"), Binary(bytes(range(16)), 4), Regex("a", "i"),
]  # fmt: skip


class Values(random.Random):
    def move(self) -> None:
        """Chooses a zone and one of its changes, which most dates will then lie near."""
        self.home = self.choice(list(ZONES))
        self.change = datetime.fromisoformat(self.choice(ZONES[self.home])).replace(tzinfo=timezone.utc)

    def often(self, chance: float) -> bool:
        return self.random() < chance

    def small(self) -> int:
        return self.choice([0, 0, 1, 1, 2, 2, 3, 5, 12, -1, -2])

    def integer(self) -> Any:
        if self.often(0.15):
            return self.choice(EXTREME_INTS)
        return self.choice([int, int, Int64])(self.choice([self.small(), self.randint(-70, 70)]))

    def double(self) -> float:
        return self.choice([*DOUBLES, math.nan, math.inf, -math.inf, *[self.uniform(-4, 4)] * 8])

    def number(self) -> Any:
        if self.often(0.08):
            return Decimal128(self.choice(DECIMALS))
        return self.choice([self.integer, self.double])()

    def string(self) -> str:
        return "".join(self.choices("aaabbA, \né😀\0\u2003", k=self.choice([0, 1, 1, 2, 4, 7])))

    def zone(self) -> str:
        return self.home

    def date(self) -> DatetimeMS:
        if self.often(0.08):
            return DatetimeMS(self.choice(FAR_INSTANTS))
        if self.often(0.2):
            return DatetimeMS(self.randint(-4 * 10**12, 5 * 10**12))
        days = self.choice([0, 0, 0, 1, -1, 7, -7, 31, -31])
        near = self.randint(-5, 5) * HOUR // 2 + self.choice([0, 0, -1, 61_001])
        return DatetimeMS(int(self.change.timestamp()) * 1000 + days * 24 * HOUR + near)

    def member(self) -> Any:
        """One of few values, so that sets overlap."""
        return self.choice([0, 1, 2, 3, 2.5, Int64(7), "a", "b", None, False, [1], {"a": 1}, math.nan])

    def array(self) -> list[Any]:
        return [self.member() for _ in range(self.choice([0, 1, 2, 3, 5]))]

    def document(self) -> dict[str, Any]:
        return {name: self.member() for name in self.sample("abc", self.randint(0, 3))}

    def anything(self) -> Any:
        if self.often(0.35):
            return self.choice(ODD)
        return self.choice([self.number, self.number, self.string, self.date, self.array, self.document])()
