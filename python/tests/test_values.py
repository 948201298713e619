"""Values come back as they went in, or are refused."""

import collections
import datetime as dt
import enum
import json
import pickle
import shutil
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import bson
import ebbdb
import pytest

OSLO = ZoneInfo("Europe/Oslo")
NAIVE = dt.datetime.fromisoformat("2031-10-26T02:30:00.000001")

# fmt: off
KEYS = [
    None, True, 0, -1, 2**31, -(2**63), 2**63, 10**400, 0.5, float("inf"), Decimal("1.10"),
    "", "é\0😀", "\udc80", "$k", "x" * 100_000, b"", b"\xff\0", NAIVE, NAIVE.date(), dt.timedelta(-1, 2, 3),
]
VALUES = [
    *KEYS, -0.0, float("nan"), 1.0, Decimal("NaN"), Decimal("1" * 60), dt.date.max, NAIVE.time(),
    NAIVE.replace(tzinfo=dt.timezone.utc), NAIVE.replace(tzinfo=OSLO), NAIVE.replace(tzinfo=OSLO, fold=1),
    NAIVE.replace(year=1, tzinfo=dt.timezone(dt.timedelta(seconds=-1), "odd")), dt.time(1, tzinfo=OSLO),
    [], {}, [[], {"b": 1, "a": [NAIVE]}], {1: "a", None: {2.5: b""}}, {"": 1, "a.b": 2, "_id": []}, {"\0": 1},
    {"$numberLong": "5"}, {"__type__": "int", "value": "0x1"}, {"a": 1, "__type__": 2},
]
# fmt: on


def described(value):
    return hex(value) if type(value) is int else repr(value)


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_plain_value_comes_back_as_it_went_in(cache, value):
    cache["k"] = value
    assert cache.touch("k", 10)
    assert described(cache["k"]) == described(value)


def test_each_key_has_an_entry_of_its_own(cache):
    keys = [*KEYS, (), ("user", 1), ("user", (1,))]
    for number, key in enumerate(keys):
        cache[key] = number

    assert [cache[key] for key in keys] == list(range(len(keys)))
    assert sorted(map(described, cache)) == sorted(map(described, keys))
    assert all(key in cache and cache.touch(key) and cache.incr(key) and cache.delete(key) for key in keys)


class Colour(enum.IntEnum):
    RED = 1


def containing_itself():
    items = []
    items.append(items)
    return items


NOT_PLAIN = [
    (1, 2),
    {1},
    bytearray(1),
    Colour.RED,
    collections.OrderedDict(a=1),
    [{"deep": 1j}],
    containing_itself(),
]


@pytest.mark.parametrize("value", [*NOT_PLAIN, NAIVE.replace(tzinfo=bson.utc)], ids=range(len(NOT_PLAIN) + 1))
def test_anything_else_needs_a_serializer_to_be_stored_and_to_be_read(ebbdb_store, cache, value):
    cache["k"] = "before"
    with pytest.raises(TypeError, match="serializer"):
        cache["k"] = value
    assert cache["k"] == "before"

    pickling = ebbdb_store.cache(serializer=pickle)
    pickling["k"] = value

    assert pickle.dumps(pickling["k"]) == pickle.dumps(pickle.loads(pickle.dumps(value)))
    with pytest.raises(ebbdb.NotPlainError, match="same `serializer`"):
        cache.get("k")


def test_a_serializer_leaves_plain_values_and_keys_alone(ebbdb_store, cache):
    other = ebbdb_store.cache(serializer=json)
    other["plain"], other["tuple"] = {1: b""}, (1, 2)

    assert (cache["plain"], other["tuple"]) == ({1: b""}, [1, 2])
    for key in [object(), [1], {"$ne": None}]:
        with pytest.raises(TypeError, match="key"):
            other[key] = 1


def test_a_value_that_is_too_large_is_refused_before_it_is_spelled_out(cache):
    huge = ["x" * 1000]
    for _ in range(60):
        huge = [huge, huge]
    for value in [huge, bytes(16 << 20)]:
        with pytest.raises(ValueError, match="in parts"):
            cache["k"] = value
    cache["k"] = bytes((16 << 20) - 100)


def test_drivers_see_and_write_the_same_entries(ebbdb_store, cache, clock):
    entries = ebbdb_store.client(tz_aware=True).cache.default
    cache.set("ours", {"n": [1]}, expire=1)
    entries.insert_one({"_id": "theirs", "value": clock.now()})

    deadline = clock.now() + dt.timedelta(seconds=1)
    assert entries.find_one({"value.n": 1}) == {"_id": "ours", "value": {"n": [1]}, "expiresAt": deadline}
    assert cache["theirs"] == clock.now()


def test_what_an_earlier_build_stored_comes_back(tmp_path):
    """`tests/fixtures/make-features` made it."""
    shutil.copytree(Path(__file__).parents[2] / "tests/fixtures/format-2-features", tmp_path / "store")
    assert ebbdb.Cache(tmp_path / "store")["date"] == dt.date(2090, 1, 2)
