"""The types that BSON lacks, as a name and a simpler value. The native part calls these for them.

Reading runs no code that the stored data chooses, unless the user has given a serializer that does.
"""

import datetime
import decimal
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ._errors import NotPlainError

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


class Serializer(Protocol):
    """Stores the values that are not plain. The modules `pickle` and `json` are such."""

    def dumps(self, value: Any, /) -> bytes | str: ...

    def loads(self, data: Any, /) -> Any: ...


@dataclass(frozen=True)
class Serialized:
    """What a serializer has made of a value."""

    data: bytes | str


@dataclass(frozen=True)
class Packing:
    """How one type is stored. Its name is in the stored data, and must stay."""

    name: str
    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]


def _pack_time(value: datetime.datetime | datetime.time) -> str | dict[str, Any]:
    zone = value.tzinfo
    extras: dict[str, Any] = {"fold": 1} if value.fold else {}
    if type(zone) is zoneinfo.ZoneInfo and zone.key is not None:
        extras["zone"] = zone.key
    elif type(zone) is datetime.timezone:
        if zone.tzname(None) != datetime.timezone(zone.utcoffset(None)).tzname(None):
            extras["zoneName"] = zone.tzname(None)
    elif zone is not None:
        raise NotPlainError(
            f"a time in a zone of the type {type(zone).__name__} would not come back as it went in: use "
            "`datetime.timezone` or `zoneinfo.ZoneInfo`, or give the cache a `serializer`"
        )
    return {"iso": value.isoformat(), **extras} if extras else value.isoformat()


def _unpack_time(parse: Callable[[str], Any], stored: str | dict[str, Any]) -> Any:
    if isinstance(stored, str):
        return parse(stored)
    value = parse(stored["iso"])
    if "zone" in stored:
        value = value.replace(tzinfo=zoneinfo.ZoneInfo(stored["zone"]))
    elif "zoneName" in stored:
        value = value.replace(tzinfo=datetime.timezone(value.utcoffset(), stored["zoneName"]))
    return value.replace(fold=stored.get("fold", 0))


TUPLE = Packing("tuple", list, tuple)

PLAIN: dict[type, Packing] = {
    # BSON's date has milliseconds and no zone, so it would not do.
    datetime.datetime: Packing(
        "datetime", _pack_time, lambda it: _unpack_time(datetime.datetime.fromisoformat, it)
    ),
    datetime.time: Packing("time", _pack_time, lambda it: _unpack_time(datetime.time.fromisoformat, it)),
    datetime.date: Packing("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.timedelta: Packing(
        "timedelta", lambda it: [it.days, it.seconds, it.microseconds], lambda it: datetime.timedelta(*it)
    ),
    decimal.Decimal: Packing("Decimal", str, decimal.Decimal),
    # These three come here only beyond 64 bits, with half of a surrogate pair, and with unusual keys.
    int: Packing("int", hex, lambda digits: int(digits, 16)),
    str: Packing(
        "str", lambda it: it.encode("utf-8", "surrogatepass"), lambda it: it.decode("utf-8", "surrogatepass")
    ),
    dict: Packing("dict", lambda it: [list(item) for item in it.items()], dict),
}


class Codec:
    """The types that one cache stores."""

    def __init__(self, serializer: Serializer | None, packings: dict[type, Packing] = PLAIN) -> None:
        if serializer is not None and not (hasattr(serializer, "dumps") and hasattr(serializer, "loads")):
            raise TypeError("a `serializer` needs `dumps` and `loads`, as the module `pickle` has")
        self.serializer = serializer
        self._packings = packings
        self._unpackers = {packing.name: packing.unpack for packing in [TUPLE, *packings.values()]}
        self._unpackers["millis"] = lambda millis: EPOCH + datetime.timedelta(milliseconds=millis)

    def packing_of(self, value: object) -> Packing | None:
        return self._packings.get(type(value))

    def pack(self, value: Any, is_key: bool) -> tuple[str, Any]:
        if type(value) is Serialized:
            return "serialized", value.data
        packing = TUPLE if is_key and type(value) is tuple else self.packing_of(value)
        if packing is not None:
            return packing.name, packing.pack(value)
        kind = type(value).__qualname__
        if is_key:
            raise NotPlainError(f"a key cannot hold the type {kind}: use text, bytes, numbers or dates")
        raise NotPlainError(
            f"the type {kind} is not stored, since only bytes, text, numbers, dates, lists and dicts come back "
            "as they went in. Convert it, or give the cache a `serializer`, such as `pickle` if you trust "
            "whoever can write to the store"
        )

    def unpack(self, name: str, stored: Any) -> Any:
        if name == "serialized" and self.serializer is not None:
            return self.serializer.loads(stored)
        if name == "serialized":
            raise NotPlainError("the entry was stored by a serializer: give the cache the same `serializer`")
        if name not in self._unpackers:
            raise NotPlainError(f"the entry holds the type {name!r}: read it with whatever has stored it")
        return self._unpackers[name](stored)

    def serialized(self, value: object, refusal: NotPlainError) -> Serialized:
        """For a value that has met `refusal`."""
        if self.serializer is None:
            raise refusal
        return Serialized(self.serializer.dumps(value))
