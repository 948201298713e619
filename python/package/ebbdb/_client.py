"""pymongo on an embedded store."""

from typing import Any
from urllib.parse import quote

import pymongo

from . import _stores
from ._native import Store
from ._uri import open_socket


class MongoClient(pymongo.MongoClient[dict[str, Any]]):
    """A `pymongo.MongoClient` of the store in `directory`, which is made if need be. No server is needed.

    `options` are pymongo's. The client keeps the store open until it is closed.
    """

    def __init__(self, directory: _stores.Directory, **options: Any) -> None:
        store, socket = open_socket(directory)
        self._embedded_store: Store | None = store
        super().__init__("mongodb://" + quote(socket, safe=""), **options)

    def close(self) -> None:
        """Ends the connections, and closes the store unless something else in this process uses it."""
        super().close()
        self._embedded_store = None
