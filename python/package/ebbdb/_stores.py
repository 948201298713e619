"""The stores that this process has open.

Each directory is opened once, however many caches and clients use it. A second opening would work too, but
its calls would go through the store's socket. A store is closed when its last user is gone, or at the exit.
"""

import logging
import multiprocessing.util
import os
import re
import threading
import weakref
from typing import Protocol

from ._errors import Error
from ._native import Store

Directory = str | os.PathLike[str]

# The inode tells a directory from one that has been removed and made anew.
_open: weakref.WeakValueDictionary[tuple[str, int], Store] = weakref.WeakValueDictionary()
_opening = threading.RLock()


class _Reopening(Protocol):
    def close(self) -> None:
        """Lets go of its store, and opens that again at the next call."""


# Those that are told of the close at the exit, since an `atexit` handler or a daemon thread may use them later.
_users: weakref.WeakSet[_Reopening] = weakref.WeakSet()


def resolve(directory: Directory) -> str:
    """The path that still leads to the directory after a `chdir`."""
    path = os.fsdecode(directory)
    if not path:
        raise ValueError("the store's directory is an empty string: give a path")
    if re.match(r"[a-z][a-z+]+://", path):
        raise ValueError("an embedded store is named by its directory, and not by a URI: give a path")
    return os.path.realpath(os.path.expanduser(path))


def open_store(path: str, *, user: _Reopening | None = None, has_test_clock: bool = False) -> Store:
    """The store at a resolved path. It is made if there is none."""
    os.makedirs(path, 0o700, exist_ok=True)
    identity = (path, os.stat(path).st_ino)
    with _opening:
        if user is not None:
            _users.add(user)
        store = _open.get(identity)
        if store is None or has_test_clock:
            store = _open[identity] = Store(path, has_test_clock)
        return store


def close(store: Store) -> None:
    """Closes a store for all its users."""
    with _opening:
        for identity in [identity for identity, other in _open.items() if other is store]:
            del _open[identity]
    store.close()


def _close_all() -> None:
    """Without a close the other processes would see this one die, which can fail a write of theirs."""
    with _opening:
        stores = list(_open.values())
        for user in list(_users):
            user.close()
        for store in stores:
            try:
                close(store)
            except Error as error:
                logging.getLogger("ebbdb").error("a store was closed after a failure: %s", error)


def _awaited_threads() -> list[threading.Thread]:
    ending = (threading.current_thread(), threading.main_thread())
    return [it for it in threading.enumerate() if it.is_alive() and not it.daemon and it not in ending]


def _close_after_threads() -> None:
    while threads := _awaited_threads():
        threads[0].join()
    _close_all()


def _on_exit() -> None:
    """A worker of `multiprocessing` comes here before it waits for its threads."""
    if _open and _awaited_threads():
        threading.Thread(target=_close_after_threads, name="ebbdb-exit", daemon=False).start()
    else:
        _close_all()


def _close_at_exit(_: object = None) -> None:
    """This serves any process. `atexit` would not, since a worker of `multiprocessing` skips that."""
    multiprocessing.util.Finalize(None, _on_exit, exitpriority=-1000)


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()
    _close_at_exit()


_close_at_exit()
# A new worker forgets what its parent had registered.
multiprocessing.util.register_after_fork(_close_all, _close_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
