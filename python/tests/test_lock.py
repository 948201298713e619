"""The lock, within one process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import ebbdb
import pytest


def test_a_holder_whose_lease_has_lapsed_cannot_touch_the_next(cache, clock):
    slow, following = ebbdb.Lock(cache, "job", expire=30), ebbdb.Lock(cache, "job", expire=30)
    assert slow.acquire() and not following.acquire(blocking=False) and not following.acquire(timeout=0.001)
    clock.advance(29)
    assert slow.renew()
    clock.advance(30)

    with following:
        assert following.token > slow.token
        assert not slow.renew() and not slow.release() and not slow.release()
        assert slow.locked()
    assert not slow.locked() and following.token is None


def test_a_release_after_a_failed_attempt_leaves_the_holder_alone(cache):
    with ebbdb.Lock(cache, "job"):
        other = ebbdb.Lock(cache, "job")
        assert not other.acquire(blocking=False) and not other.release() and other.locked()


def test_a_task_whose_lease_has_lapsed_cannot_touch_that_of_another(cache, clock):
    lock = ebbdb.Lock(cache, "job", expire=30)

    async def following():
        lock.acquire()
        return lock.token

    async def slow():
        lock.acquire()
        clock.advance(30)
        assert await asyncio.create_task(following()) > lock.token
        assert not lock.renew() and not lock.release() and lock.locked()

    asyncio.run(slow())


def test_threads_share_one_object(cache):
    lock, cache["n"] = ebbdb.Lock(cache, ("job", 1)), 0

    def count(_):
        with lock:
            cache["n"] += 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(100)))
    assert cache["n"] == 100


def test_only_a_release_frees_a_lock_without_a_lease(ebbdb_store, clock):
    cache = ebbdb_store.cache(size_limit=100)
    ebbdb.Lock(cache, "job").acquire()
    cache.update({number: bytes(50) for number in range(5)})
    cache.clear()
    clock.advance(10**8)

    assert ebbdb.Lock(cache, "job").release() and not ebbdb.Lock(cache, "job").locked()


@pytest.mark.parametrize("options", [{"expire": 0}, {"expire": float("nan")}, {"tag": "a"}])
def test_a_wrong_option_is_refused(cache, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ebbdb.Lock(cache, "job", **options)
