"""A cache with the methods of diskcache's."""

from __future__ import annotations

import importlib
import io
import types
from collections.abc import Callable, Collection, ItemsView, Iterator, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from . import _stores
from ._errors import NotPlainError
from ._memoize import memoized
from ._native import Entries
from ._values import Codec, Serializer

if TYPE_CHECKING:
    from typing_extensions import Self

_P = ParamSpec("_P")
_R = TypeVar("_R")
_MISSING = object()
_MAX_ENTRY_BYTES = 16 << 20


class Cache(MutableMapping[Any, Any]):
    """Values by key, each with a lifetime or none, shared by every thread and process that opens `directory`.

    Values are None, bytes, text, numbers, dates, and lists and dicts of those. They come back as they went in.
    Keys are text, bytes, numbers, dates and tuples of those.

    `retry` is taken for diskcache's sake. A call here always waits for other writers, as with `retry=True`.

    Args:
        directory: The store's directory, which is made if it is missing.
        size_limit: The most bytes that the entries may take. Past it, those nearest their deadline are evicted,
            and then the oldest. It is stored, and None keeps what is stored. A new cache has no limit.
        name: Tells the caches in one store apart. The entries are in the collection `cache.NAME`.
        durable: With False, a write waits for no sync, and a power cut may undo the last 100 ms.
        serializer: Stores the values that are not plain, with its `dumps` and `loads`.
    """

    _codec_of: Callable[[Serializer | None], Codec] = Codec

    def __init__(
        self,
        directory: _stores.Directory,
        size_limit: int | None = None,
        *,
        name: str = "default",
        durable: bool = True,
        serializer: Serializer | None = None,
    ) -> None:
        if durable not in (True, False):
            raise TypeError(f"`durable` is True or False, and not {durable!r}")
        self._directory, self._name, self._durable = _stores.resolve(directory), name, bool(durable)
        self._codec = type(self)._codec_of(serializer)
        self._entries: Entries | None = None
        # This also refuses a name that no collection can have.
        self._opened().contains("")
        if size_limit is not None:
            self.size_limit = size_limit

    def _opened(self) -> Entries:
        entries = self._entries
        if entries is None:
            store, codec = _stores.open_store(self._directory, user=self), self._codec
            entries = self._entries = Entries(store, self._name, self._durable, codec.pack, codec.unpack)
        return entries

    @property
    def directory(self) -> str:
        """The store's directory."""
        return self._directory

    @property
    def size_limit(self) -> int | None:
        """The stored limit in bytes. Setting it evicts at once, and None lifts it."""
        return self._opened().size_limit()

    @size_limit.setter
    def size_limit(self, limit: float | None) -> None:
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, int | float)):
            raise TypeError(f"`size_limit` is a number of bytes or None, and not {limit!r}")
        if limit is not None and not 1 <= limit <= 2**50:
            raise ValueError(f"`size_limit` is {limit}, and must be 1 byte to 1 PiB. None means no limit")
        self._opened().set_size_limit(None if limit is None else int(limit))

    def get(
        self,
        key: Any,
        default: Any = None,
        read: bool = False,
        expire_time: bool = False,
        tag: bool = False,
        retry: bool = False,
    ) -> Any:
        """The value of `key`, or else `default`. With `read`, bytes come as a file.

        With `expire_time` or `tag` it gives a tuple that also has those: the deadline in seconds since 1970,
        and the tag. Each is None if there is none.
        """
        entries = self._entries or self._opened()
        if not (read or expire_time or tag):
            return entries.get(key, default)
        details = entries.details(key)
        if read and details is not None and isinstance(details[0], bytes):
            details = (io.BytesIO(details[0]), *details[1:])
        return _chosen(details or (default, None, None), expire_time, tag)

    def set(
        self,
        key: Any,
        value: Any,
        expire: float | None = None,
        read: bool = False,
        tag: Any = None,
        retry: bool = False,
    ) -> bool:
        """Stores `value` for `expire` seconds, or with None for good. With `read`, `value` is a binary file."""
        return self._put(key, _contents(value) if read else value, expire, tag, True)

    def add(
        self,
        key: Any,
        value: Any,
        expire: float | None = None,
        read: bool = False,
        tag: Any = None,
        retry: bool = False,
    ) -> bool:
        """As `set`, unless `key` has a value. Says whether it stored one. Of several callers, one does."""
        return self._put(key, _contents(value) if read else value, expire, tag, False)

    def _put(self, key: Any, value: Any, expire: float | None, tag: Any, replaces: bool) -> bool:
        entries = self._entries or self._opened()
        try:
            return entries.put(key, value, expire, tag, replaces)
        except NotPlainError as refusal:
            value = self._codec.serialized(value, refusal)
        return entries.put(key, value, expire, tag, replaces)

    def incr(
        self,
        key: Any,
        delta: float = 1,
        default: float | None = 0,
        retry: bool = False,
        *,
        expire: float | None = None,
    ) -> Any:
        """Adds `delta` to the number that `key` has, atomically, and gives the sum.

        An entry keeps its deadline. A missing one begins at `default` and lasts for `expire` seconds, or raises
        KeyError if `default` is None. So `hits.incr(user, expire=60) <= 100` is a rate limit. Keep that in a cache
        without a size limit, which would evict the counters first.
        """
        total = (self._entries or self._opened()).increment(key, delta, default, expire)
        if total is None:
            raise KeyError(key)
        return total

    def decr(
        self,
        key: Any,
        delta: float = 1,
        default: float | None = 0,
        retry: bool = False,
        *,
        expire: float | None = None,
    ) -> Any:
        """As `incr`, and subtracts."""
        return self.incr(key, -delta, default, expire=expire)

    def touch(self, key: Any, expire: float | None = None, retry: bool = False) -> bool:
        """Lets an entry last for `expire` seconds from now, or for good. Says whether there is one."""
        return self._opened().touch(key, expire)

    def pop(
        self, key: Any, default: Any = None, expire_time: bool = False, tag: bool = False, retry: bool = False
    ) -> Any:
        """As `get`, and deletes the entry. Of several callers, one gets the value."""
        return _chosen(self._opened().pop(key) or (default, None, None), expire_time, tag)

    def delete(self, key: Any, retry: bool = False) -> bool:
        """Deletes the entry of `key`, and says whether there was one."""
        return self._opened().delete(key)

    def clear(self, retry: bool = False) -> int:  # type: ignore[override]
        """Deletes every entry, and gives their number. The locks and the size limit stay."""
        return self._opened().clear()

    def evict(self, tag: Any, retry: bool = False) -> int:
        """Deletes the entries that have `tag`, and gives their number."""
        return self._opened().delete_tagged(tag)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        """The value of `key`, which is `default` from now on if it had none. All callers get the same."""
        while (value := self.get(key, _MISSING)) is _MISSING:
            if self.add(key, default):
                return default
        return value

    def popitem(self) -> tuple[Any, Any]:
        """Deletes some entry, and gives its key and its value."""
        for key in self._opened().cursor(with_values=False, reverse=False, is_fixed=False):
            if (value := self.pop(key, _MISSING)) is not _MISSING:
                return key, value
        raise KeyError("the cache is empty")

    def memoize(
        self,
        name: str | None = None,
        typed: bool = False,
        expire: float | None = None,
        tag: Any = None,
        ignore: Collection[int | str] = (),
    ) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """A decorator that keeps a function's results for `expire` seconds, by its name and its arguments.

        `ignore` has the positions and the names of the arguments that do not count. Arguments of different
        types are always told apart, as with `typed`. The function gains `__cache_key__(*args, **kwargs)`.
        """
        if callable(name):
            raise TypeError("`memoize` is called to make the decorator: write `@cache.memoize()`")
        return lambda function: memoized(self, function, name, expire, tag, ignore)

    def volume(self) -> int:
        """The bytes that the store's directory takes on the disk."""
        return self._opened().store.directory_bytes()

    def close(self) -> None:
        """Lets go of the store. Any later call opens it again."""
        self._entries = None

    def iterkeys(self, reverse: bool = False) -> Iterator[Any]:
        """The keys that are there now, in their own order. Writes may go on meanwhile."""
        return self._opened().cursor(with_values=False, reverse=reverse, is_fixed=True)

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def __getitem__(self, key: Any) -> Any:
        value = (self._entries or self._opened()).get(key, _MISSING)
        if value is _MISSING:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(key, value, None, None, True)

    def __delitem__(self, key: Any) -> None:
        if not self.delete(key):
            raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return self._opened().contains(key)

    def __iter__(self) -> Iterator[Any]:
        return self.iterkeys()

    def __reversed__(self) -> Iterator[Any]:
        return self.iterkeys(reverse=True)

    def __len__(self) -> int:
        return self._opened().count()

    # A mapping would compare all its items.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[str, str, bool, object]:
        """Pickling passes a cache to another process, which opens the same directory."""
        serializer = self._codec.serializer
        portable = serializer.__name__ if isinstance(serializer, types.ModuleType) else serializer
        return self._directory, self._name, self._durable, portable

    def __setstate__(self, state: tuple[str, str, bool, Any]) -> None:
        self._directory, self._name, self._durable, portable = state
        serializer: Any = importlib.import_module(portable) if isinstance(portable, str) else portable
        self._codec, self._entries = type(self)._codec_of(serializer), None

    def __repr__(self) -> str:
        return f"Cache({self._directory!r}, name={self._name!r})"


class _Items(ItemsView[Any, Any]):
    """A mapping's own would look each key up again, and fail if its entry has just expired."""

    _mapping: Cache

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping._opened().cursor(with_values=True, reverse=False, is_fixed=True)


class _Values(ValuesView[Any]):
    _mapping: Cache

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.items())

    def __contains__(self, value: object) -> bool:
        return any(other is value or other == value for other in self)


def _contents(file: Any) -> Any:
    """The bytes of a file, or of a larger one as many as it takes to be refused."""
    contents = io.BytesIO()
    while contents.tell() <= _MAX_ENTRY_BYTES and (piece := file.read(1 << 20)):
        contents.write(piece)
    return contents.getvalue()


def _chosen(details: tuple[Any, float | None, Any], expire_time: bool, tag: bool) -> Any:
    value, deadline, own_tag = details
    extras = ([deadline] if expire_time else []) + ([own_tag] if tag else [])
    return (value, *extras) if extras else value
