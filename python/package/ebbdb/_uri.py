"""The addresses of an embedded store, for libraries that speak MongoDB's protocol."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from urllib.parse import quote

from . import _native, _stores
from ._errors import Error

_SOCKET = "ebb.sock"
_MAX_SOCKET_PATH = 103

# The stores whose sockets have been given out, each with the path that was given.
_sockets: weakref.WeakKeyDictionary[_native.Store, str] = weakref.WeakKeyDictionary()
# The stores that `uri` keeps open. Each has a relay on Linux, where that can tell who connects.
_kept: dict[_native.Store, _native.Relay | None] = {}


def uri(directory: _stores.Directory, database: str | None = None) -> str:
    """Opens the store in `directory` until this process ends, and gives a `mongodb://` URI of it.

    On Linux it names a port on loopback that admits only this user and root, since some libraries cannot use a
    Unix socket. The port lasts as long as this process or a fork of it, and is another each time. Elsewhere it
    names the store's socket.
    """
    store, socket = open_socket(directory)
    if store not in _kept:
        relay = _native.Relay(socket) if sys.platform == "linux" else None
        # Another thread may have come first.
        if _kept.setdefault(store, relay) is relay and relay is not None:
            relay.serve()
    relay = _kept[store]
    host = quote(os.fsencode(socket), safe="") if relay is None else f"127.0.0.1:{relay.port()}"
    return f"mongodb://{host}" + ("" if database is None else "/" + quote(database, safe=""))


def withdraw(store: _native.Store) -> None:
    """Ends what `uri` has begun."""
    _sockets.pop(store, None)
    if (relay := _kept.pop(store, None)) is not None:
        relay.close()


def open_socket(directory: _stores.Directory) -> tuple[_native.Store, str]:
    """The store, and a path by which this process and its forks reach its socket while that is open."""
    path = _stores.resolve(directory)
    store = _stores.open_store(path)
    if store not in _sockets:
        if len(os.fsencode(os.path.join(path, _SOCKET))) > _MAX_SOCKET_PATH:
            descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(store, os.close, descriptor)
            path = f"/proc/self/fd/{descriptor}"
        _sockets[store] = os.path.join(path, _SOCKET)
    return store, _sockets[store]


def _after_fork() -> None:
    """A child joins a store with its first call, and a driver makes none. It must join, to go on after its parent."""
    for store in list(_sockets):
        with contextlib.suppress(Error):
            store.check_health()
    for relay in _kept.values():
        if relay is not None:
            relay.serve()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
