"""An embedded cache and document store for data that expires.

    cache = ebbdb.Cache("data", size_limit=100_000_000)
    cache.set("token", "k7", expire=600)

    client = ebbdb.MongoClient("data")  # pymongo, with no server

Any number of threads and processes may use one directory.
"""

from typing import TYPE_CHECKING, Any

from ._cache import Cache
from ._errors import Error, NotPlainError, TooLargeError, UnconfirmedError
from ._lock import Lock
from ._uri import uri
from ._values import Serializer

if TYPE_CHECKING:
    from ._client import MongoClient
else:

    def __getattr__(name: str) -> Any:
        # pymongo takes many times as long to import as the rest.
        if name == "MongoClient":
            from ._client import MongoClient

            return MongoClient
        raise AttributeError(f"module 'ebbdb' has no attribute {name!r}")


__all__ = [
    "Cache",
    "Error",
    "Lock",
    "MongoClient",
    "NotPlainError",
    "Serializer",
    "TooLargeError",
    "UnconfirmedError",
    "uri",
]
