"""The methods that diskcache's users know."""

import io
import pickle
import shutil

import ebbdb
import pytest


def test_an_entry_is_gone_at_the_millisecond_of_its_deadline(cache, clock):
    assert cache.set("token", "k7", expire=1.1) is True
    cache.set("past", 1, expire=-1)
    cache.set("for good", 1, expire=float("inf"))

    clock.advance(1.099)
    assert cache.get("token") == "k7" and "past" not in cache
    clock.advance(0.001)

    assert cache.get("token", "missing") == "missing"
    assert cache.get("for good", expire_time=True) == (1, None)


def test_add_and_touch_see_no_entry_that_has_expired(cache, clock):
    assert cache.add("a", 1, expire=10) and not cache.add("a", 2)
    assert cache.add("b", 1, 10) and cache.touch("b")

    clock.advance(10)

    assert not cache.touch("a", 10) and cache.add("a", 3)
    assert dict(cache) == {"a": 3, "b": 1}


def test_a_counter_keeps_the_deadline_of_its_first_increment(cache, clock):
    assert cache.incr("n", expire=60) == 1
    clock.advance(59)
    assert (cache.incr("n", 4, expire=60), cache.decr("n"), cache.incr("n", 0.5)) == (5, 4, 4.5)
    clock.advance(1)

    with pytest.raises(KeyError):
        cache.incr("n", default=None)
    assert cache.incr("n", 1, 10) == 11


@pytest.mark.parametrize(
    ("value", "error"), [("7", TypeError), (None, TypeError), (2**63 - 1, OverflowError)]
)
def test_an_increment_that_fails_changes_nothing(cache, value, error):
    cache["n"] = value
    with pytest.raises(error, match="stays as it is"):
        cache.incr("n")
    assert cache["n"] == value


def test_get_and_pop_tell_the_deadline_and_the_tag(cache, clock):
    deadline = pytest.approx(clock.now().timestamp() + 5, abs=0.0005)
    cache.set("k", io.BytesIO(b"text"), 5, True, "pages")

    assert cache.get("k", read=True).read() == b"text"
    assert cache.get("k", tag=True) == (b"text", "pages")
    assert cache.pop("k", expire_time=True, tag=True) == (b"text", deadline, "pages")
    assert cache.pop("k", 0, expire_time=True) == (0, None)


def test_evict_takes_only_the_entries_with_its_tag(cache):
    for key, tag in enumerate(["a", "b", None, "a", 1]):
        cache.set(key, key, tag=tag)

    assert (cache.evict(None), cache.evict("a")) == (0, 2)
    assert list(cache) == [1, 2, 4]
    assert (cache.delete(1), cache.delete(1), cache.clear(), len(cache)) == (True, False, 2, 0)


def test_it_is_a_mapping(cache, clock):
    cache.update({"b": None, "a": [1]})
    cache.set("c", 3, expire=1)
    items = iter(cache.items())
    assert next(items) == ("a", [1])
    clock.advance(1)

    assert list(items) == [("b", None)]
    assert (list(reversed(cache)), list(cache.values()), None in cache.values()) == (
        ["b", "a"],
        [[1], None],
        True,
    )
    assert (cache.setdefault("b", 2), cache.setdefault("d", 4), cache.popitem()) == (None, 4, ("a", [1]))
    del cache["b"]
    for missing in [cache.__getitem__, cache.__delitem__]:
        with pytest.raises(KeyError):
            missing("b")


def test_a_size_limit_is_stored_and_evicts_only_from_its_cache(ebbdb_store):
    cache, other = ebbdb_store.cache(size_limit=3500), ebbdb_store.cache(name="other")
    other["big"] = bytes(10_000)
    for key, expire in [("old", None), ("far", 900), ("near", 10), ("new", None), ("newer", None)]:
        cache.set(key, bytes(1000), expire)

    assert (set(cache), len(other)) == ({"old", "new", "newer"}, 1)
    assert (ebbdb_store.cache().size_limit, other.size_limit) == (3500, None)
    with pytest.raises(ValueError, match="size limit"):
        cache["big"] = bytes(10_000)
    cache.size_limit = None
    cache["big"] = bytes(10_000)
    assert len(cache) == 4


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"size_limit": 0}, ValueError),
        ({"size_limit": "1 GB"}, TypeError),
        ({"name": "a$b"}, ValueError),
        ({"durable": "false"}, TypeError),
        ({"serializer": "pickle"}, TypeError),
        ({"eviction_policy": "none"}, TypeError),
    ],
)
def test_a_wrong_option_is_refused(ebbdb_store, options, error):
    with pytest.raises(error):
        ebbdb_store.cache(**options)


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "cache.db").write_text("diskcache's")
    with pytest.raises(ebbdb.Error, match="not an EbbDB store") as refusal:
        ebbdb.Cache(tmp_path)
    assert pickle.loads(pickle.dumps(refusal.value)).code == refusal.value.code
    assert [file.name for file in tmp_path.iterdir()] == ["cache.db"]


def test_closing_gives_the_store_up_until_the_next_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ebbdb.Cache("a/b") as cache:
        cache["k"] = 1
        assert (tmp_path / "a/b/ebb.sock").exists() and cache.volume() > 0
    assert not (tmp_path / "a/b/ebb.sock").exists()

    monkeypatch.chdir("/")
    assert cache["k"] == 1
    shutil.rmtree(tmp_path / "a")
    assert len(ebbdb.Cache(tmp_path / "a/b")) == 0


def test_memoize_goes_by_the_arguments_that_count(cache, clock):
    calls = []

    @cache.memoize(expire=10, tag="sums", ignore={1, "log"})
    def total(numbers, session=None, *, start=0, scale=1, log=None):
        calls.append(numbers)
        return (start + sum(numbers)) * scale or None

    assert [total((1, 2), object()), total((1, 2), object(), log=object()), total([1, 2.0])] == [3, 3, 3.0]
    assert [total([], start=0, scale=2), total([], scale=2, start=0)] == [None, None]
    assert len(calls) == 3 and total.__cache_key__((1, 2)) in cache and total.__name__ == "total"
    clock.advance(10)
    assert total((1, 2)) == 3 and (len(calls), cache.evict("sums")) == (4, 1)
    with pytest.raises(TypeError, match="ignore"):
        total({1, 2})
    with pytest.raises(TypeError, match=r"memoize\(\)"):
        cache.memoize(total)


def test_memoize_passes_over_what_is_too_large(ebbdb_store, caplog):
    cache = ebbdb_store.cache(size_limit=1000)
    doubled = cache.memoize()(lambda text: text * 2)

    assert [len(doubled("x" * size)) for size in [1, 1000, 17 << 20]] == [2, 2000, 34 << 20]
    assert (len(cache), caplog.text.count("is not memoized")) == (1, 2)


def test_an_iteration_gives_what_was_there_at_its_start_and_still_is(cache, clock):
    cache.update({number: 0 for number in range(1000)})
    cache.touch(998, 1)
    seen = {}
    for key, value in cache.items():
        seen[key] = value
        cache.update({key + 0.5: 0, key + 1000: 0})
        if key == 0:
            cache[997] = "changed"
            del cache[999]
            clock.advance(1)

    assert seen == dict.fromkeys(range(997), 0) | {997: "changed"}


def test_pop_leaves_an_entry_that_it_cannot_read(ebbdb_store, cache):
    pickling = ebbdb_store.cache(serializer=pickle)
    pickling["k"] = {1}
    with pytest.raises(ebbdb.NotPlainError, match="serializer"):
        cache.pop("k")
    assert pickling.pop("k") == {1} and "k" not in cache


def test_advancing_by_a_lifetime_ends_it(cache, clock):
    cache.set("k", 1, expire=1 / 3)
    clock.advance(1 / 3)
    assert "k" not in cache


def test_a_uri_is_no_directory():
    with pytest.raises(ValueError, match="URI"):
        ebbdb.MongoClient("mongodb://localhost/app")
