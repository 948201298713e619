"""A cache backend for Django.

    CACHES = {
        "default": {
            "BACKEND": "ebbdb.django.DjangoCache",
            "LOCATION": "/var/cache/app",
            "OPTIONS": {"size_limit": 500_000_000},
        }
    }

The options are those of `ebbdb.Cache`, and `serializer` may be a module's name. Without that nothing is pickled.
What Django itself stores still works: sessions, template fragments, and the responses of `cache_page`.
"""

import functools
import importlib
import logging
import uuid
from typing import Any

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse
from django.utils.safestring import SafeString

from ._cache import Cache
from ._errors import TooLargeError
from ._values import PLAIN, TUPLE, Codec, Packing, Serializer

__all__ = ["DjangoCache"]

_OPTIONS = ("size_limit", "name", "durable", "serializer")


def _pack_response(response: HttpResponse) -> dict[str, Any]:
    return {
        "status": response.status_code,
        "reason": response.reason_phrase,
        # A slice of a subclass of `str`, such as `TextChoices`, is a plain one.
        "headers": [(name[:], value[:]) for name, value in response.items()],
        "cookies": [(name[:], cookie.value[:], dict(cookie)) for name, cookie in response.cookies.items()],
        "content": response.content,
    }


def _unpack_response(stored: dict[str, Any]) -> HttpResponse:
    response = HttpResponse(stored["content"], status=stored["status"], reason=stored["reason"])
    del response["Content-Type"]
    for name, value in stored["headers"]:
        response[name] = value
    for name, value, attributes in stored["cookies"]:
        response.cookies[name] = value
        response.cookies[name].update(attributes)
    return response


_RESPONSE = Packing("HttpResponse", _pack_response, _unpack_response)
_PACKINGS = PLAIN | {
    tuple: TUPLE,
    set: Packing("set", list, set),
    frozenset: Packing("frozenset", list, frozenset),
    uuid.UUID: Packing("UUID", str, uuid.UUID),
    SafeString: Packing("SafeString", lambda text: text[:], SafeString),
    HttpResponse: _RESPONSE,
}


class _DjangoCodec(Codec):
    def __init__(self, serializer: Serializer | None) -> None:
        super().__init__(serializer, _PACKINGS)

    def packing_of(self, value: object) -> Packing | None:
        if isinstance(value, HttpResponse):
            # Any kind of response comes back as a plain one, so a serializer does better.
            is_stored = self.serializer is None and getattr(value, "is_rendered", True)
            return _RESPONSE if is_stored else None
        return super().packing_of(value)


class _Cache(Cache):
    _codec_of = _DjangoCodec


@functools.cache
def _shared(location: Any, **options: Any) -> Cache:
    """Django makes a backend for each thread or task, and the store is to stay open between them."""
    if isinstance(options.get("serializer"), str):
        options["serializer"] = importlib.import_module(options["serializer"])
    return _Cache(location, **options)


class DjangoCache(BaseCache):
    """Django's cache API on the store in `LOCATION`. `add` and `incr` are atomic among all processes."""

    def __init__(self, location: Any, params: dict[str, Any]) -> None:
        super().__init__(params)
        options = params.get("OPTIONS", {})
        if not location:
            raise ImproperlyConfigured("the cache needs a directory as its LOCATION")
        for name in options:
            if name not in _OPTIONS:
                raise ImproperlyConfigured(
                    f"the cache has no option {name!r}: it takes {', '.join(_OPTIONS)}"
                )
        self._location, self._options = location, options

    @functools.cached_property
    def _cache(self) -> Cache:
        """Not before the first use, since every management command makes each backend to check it."""
        return _shared(self._location, **self._options)

    def _seconds(self, timeout: Any) -> Any:
        return self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return self._cache.get(self.make_and_validate_key(key, version), default)

    def set(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> None:
        stored_key = self.make_and_validate_key(key, version)
        try:
            self._cache.set(stored_key, value, self._seconds(timeout))
        except TooLargeError as error:
            # As with memcached, the page is still served, and no older value stays.
            self._cache.delete(stored_key)
            logging.getLogger("ebbdb").warning("a value is not cached: %s", error)

    def add(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        return self._cache.add(self.make_and_validate_key(key, version), value, self._seconds(timeout))

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        return self._cache.touch(self.make_and_validate_key(key, version), self._seconds(timeout))

    def delete(self, key: Any, version: int | None = None) -> bool:
        return self._cache.delete(self.make_and_validate_key(key, version))

    def has_key(self, key: Any, version: int | None = None) -> bool:
        return self.make_and_validate_key(key, version) in self._cache

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        try:
            return self._cache.incr(self.make_and_validate_key(key, version), delta, default=None)
        except KeyError:
            raise ValueError(f"Key {key!r} not found") from None

    async def aincr(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        """Django's own reads and then writes, which is not atomic and loses the deadline."""
        return await sync_to_async(self.incr)(key, delta, version)

    def clear(self) -> None:
        self._cache.clear()
