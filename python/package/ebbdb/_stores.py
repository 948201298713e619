"""The stores that this process has open.

Each directory is opened once, however many caches and clients use it. A second opening would work too, but
its calls would go through the store's socket. A store is closed when its last user is gone, or at the exit.
"""

import logging
import multiprocessing.util
import os
import threading
import weakref

from ._errors import Error
from ._native import Store

Directory = str | os.PathLike[str]

# The inode tells a directory from one that has been removed and made anew.
_open: weakref.WeakValueDictionary[tuple[str, int], Store] = weakref.WeakValueDictionary()
_opening = threading.RLock()


def resolve(directory: Directory) -> str:
    """The path that still leads to the directory after a `chdir`."""
    path = os.fsdecode(directory)
    if not path:
        raise ValueError("the store's directory is an empty string: give a path")
    return os.path.realpath(os.path.expanduser(path))


def open_store(path: str, *, has_test_clock: bool = False) -> Store:
    """The store at a resolved path. It is made if there is none."""
    os.makedirs(path, 0o700, exist_ok=True)
    identity = (path, os.stat(path).st_ino)
    with _opening:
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
    for store in list(_open.values()):
        try:
            close(store)
        except Error as error:
            logging.getLogger("ebbdb").error("a store was closed after a failure: %s", error)


def _close_at_exit(_: object = None) -> None:
    """This serves any process. `atexit` would not, since a worker of `multiprocessing` skips that."""
    multiprocessing.util.Finalize(None, _close_all, exitpriority=-1000)


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()
    _close_at_exit()


_close_at_exit()
# A new worker forgets what its parent had registered.
multiprocessing.util.register_after_fork(_close_all, _close_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
