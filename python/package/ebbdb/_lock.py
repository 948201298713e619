"""A lock among all threads and processes that use a store."""

from __future__ import annotations

import asyncio
import os
import random
import threading
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._cache import Cache

if TYPE_CHECKING:
    from typing_extensions import Self

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02
# Apart from the module's own generator, whose sequence a program may have seeded.
_jitter = random.SystemRandom()


class Lock:
    """A lock by the name `key`, to be used in a `with` statement. Threads and tasks may share one object.

    Its holder has a lease, which lapses after `expire` seconds unless it is renewed. Without `expire` it never
    lapses, not even if its holder dies. A lease is always synced, and neither `clear` nor a size limit ends it.

    A holder that is slow may go on working after its lease has lapsed. To be safe from that, pass `token` to
    whatever the lock protects, and have that refuse any lower than it has seen.
    """

    def __init__(self, cache: Cache, key: Any, expire: float | None = None, tag: None = None) -> None:
        if tag is not None:
            raise ValueError("a lock is no entry of the cache, so it takes no `tag`")
        if expire is not None and not expire > 0:
            raise ValueError(f"`expire` is {expire}, so the lock would keep nobody out: give more than 0")
        self._cache, self._key, self._expire = cache, key, expire
        self._tokens: dict[_Caller, int] = {}
        self._has_tried = False

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        """Takes the lock, and says whether it did. It waits for `timeout` seconds at most, or with None for good."""
        lock, pause, self._has_tried = self._native(), _SHORTEST_PAUSE, True
        end = time.monotonic() + (float("inf") if timeout is None or timeout < 0 else timeout)
        while (token := lock.try_acquire(self._expire)) is None:
            left = end - time.monotonic()
            if not blocking or left <= 0:
                return False
            time.sleep(min(left, pause * _jitter.uniform(0.5, 1)))
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._tokens[_caller()] = token
        return True

    def release(self) -> bool:
        """Frees the lock. False if the lease had lapsed, which leaves a later holder's alone.

        As with `threading.Lock`, a thread may release what another has taken with the same object. An object
        that has never tried to take the lock frees it whoever holds it. That serves a lock which one process
        takes and another releases, or whose holder has died.
        """
        lock = self._native()
        token = self._tokens.pop(self._holder(), None) if self._has_tried else lock.holder()
        return token is not None and lock.release(token)

    def renew(self) -> bool:
        """Lets the lease last for `expire` seconds from now. False if it has lapsed: the work must then stop."""
        token = self.token
        return token is not None and self._native().renew(token, self._expire)

    def locked(self) -> bool:
        """Whether anybody holds the lock."""
        return self._native().holder() is not None

    @property
    def token(self) -> int | None:
        """The fencing token of the lease that this object has taken. It is higher than any before it."""
        return self._tokens.get(self._holder())

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _native(self) -> _native.Lock:
        return self._cache._opened().lock(self._key)

    def _holder(self) -> _Caller:
        """The caller, unless it acts for another in this process that has taken the lock."""
        own, holders = _caller(), list(self._tokens)
        return (
            own
            if own in holders
            else next((it for it in reversed(holders) if it.process == own.process), own)
        )


class _Caller(NamedTuple):
    """A forked child does not hold what its parent does, nor a task what another on its thread does."""

    process: int
    thread_or_task: int


def _caller() -> _Caller:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    return _Caller(os.getpid(), threading.get_ident() if task is None else id(task))
