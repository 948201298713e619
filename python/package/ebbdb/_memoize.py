"""Keeping a function's results in a cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import logging
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from ._errors import NotPlainError, TooLargeError

if TYPE_CHECKING:
    from ._cache import Cache

_P = ParamSpec("_P")
_R = TypeVar("_R")
_MISSING = object()


def memoized(
    cache: Cache,
    function: Callable[_P, _R],
    name: str | None,
    expire: float | None,
    tag: Any,
    ignore: Collection[int | str],
) -> Callable[_P, _R]:
    if inspect.iscoroutinefunction(function):
        raise TypeError("`memoize` does not take an async function: use `get` and `set` inside it")
    prefix = name or f"{function.__module__}.{function.__qualname__}"

    def key_of(*args: Any, **kwargs: Any) -> str:
        positional = [value for place, value in enumerate(args) if place not in ignore]
        named = {name: kwargs[name] for name in sorted(kwargs) if name not in ignore}
        return f"{prefix}:{_digest(cache, [positional, named])}"

    @functools.wraps(function)
    def remembering(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        key, result = None, _MISSING
        with _unless_too_large(prefix):
            key = key_of(*args, **kwargs)
            result = cache.get(key, _MISSING)
        if result is _MISSING:
            result = function(*args, **kwargs)
            if key is not None:
                with _unless_too_large(prefix):
                    cache.set(key, result, expire, tag=tag)
        return cast(_R, result)

    cast(Any, remembering).__cache_key__ = key_of
    return remembering


@contextlib.contextmanager
def _unless_too_large(name: str) -> Iterator[None]:
    """A call must not fail only because its arguments or its result are too large to be kept."""
    try:
        yield
    except TooLargeError as error:
        logging.getLogger("ebbdb").warning("a call of %r is not memoized: %s", name, error)


def _digest(cache: Cache, arguments: list[Any]) -> str:
    """A digest keeps the key short, whatever the arguments are."""
    try:
        encoded = cache._opened().encode(arguments)
    except NotPlainError as refusal:
        advice = "Name that argument in `ignore`, or give the cache a `serializer`"
        unusable = NotPlainError(f"`memoize` makes a key of the arguments, and {refusal}. {advice}")
        encoded = cache._opened().encode(cache._codec.serialized(arguments, unusable))
    return hashlib.sha256(encoded).hexdigest()
