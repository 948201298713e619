"""A store whose clock a test moves. pytest has one in the fixture `ebbdb_store`."""

from __future__ import annotations

import datetime
import math
from typing import TYPE_CHECKING, Any

from . import _stores
from ._cache import Cache
from ._native import Store
from ._uri import uri, withdraw
from ._values import EPOCH

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._client import MongoClient

__all__ = ["Clock", "ClockedStore"]

_MILLISECOND = datetime.timedelta(milliseconds=1)


class Clock:
    """The store's clock. It begins at the real time, and stands still until it is moved."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def now(self) -> datetime.datetime:
        """Its time, in UTC. Use it for the dates in documents."""
        return EPOCH + self._store.now_millis() * _MILLISECOND

    def advance(self, seconds: float | datetime.timedelta) -> None:
        """Moves it forward. When this returns, what is due has expired and been delivered."""
        span = seconds if isinstance(seconds, datetime.timedelta) else datetime.timedelta(seconds=seconds)
        if span < datetime.timedelta(0):
            raise ValueError("a clock advances by a time that is not negative: use `set` to go back")
        # It is rounded up, as a lifetime is.
        self._store.set_clock(self._store.now_millis() + math.ceil(span / _MILLISECOND))

    def set(self, time: datetime.datetime) -> None:
        """Moves it to `time`, which may be earlier. One without a zone is in UTC, as for pymongo."""
        in_zone = time if time.tzinfo else time.replace(tzinfo=datetime.timezone.utc)
        self._store.set_clock((in_zone - EPOCH) // _MILLISECOND)


class ClockedStore:
    """Opens the store in `directory` with a `clock` of its own, until it is closed or its `with` ends.

    Meanwhile every `Cache`, `MongoClient` and `uri` of that directory in this process goes by that clock. Other
    processes can use the URI, and cannot open the directory.
    """

    def __init__(self, directory: _stores.Directory) -> None:
        self.directory = _stores.resolve(directory)
        self._store = _stores.open_store(self.directory, has_test_clock=True)
        self._clients: list[MongoClient] = []
        self.clock = Clock(self._store)

    @property
    def uri(self) -> str:
        """As `ebbdb.uri`."""
        return uri(self.directory)

    def cache(self, size_limit: int | None = None, **options: Any) -> Cache:
        """As `ebbdb.Cache`."""
        return Cache(self.directory, size_limit, **options)

    def client(self, **options: Any) -> MongoClient:
        """As `ebbdb.MongoClient`. It is closed with the store."""
        from ._client import MongoClient

        self._clients.append(MongoClient(self.directory, **options))
        return self._clients[-1]

    def close(self) -> None:
        """Closes the store for all who use it."""
        for client in self._clients:
            client.close()
        withdraw(self._store)
        _stores.close(self._store)

    def __fspath__(self) -> str:
        return self.directory

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
