"""The backend, through Django's own API."""

import asyncio
import fractions

import django
import pytest
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache as default_cache
from django.core.exceptions import ImproperlyConfigured
from django.db.models import TextChoices
from django.http import JsonResponse
from django.template import engines
from django.template.response import SimpleTemplateResponse
from django.test import RequestFactory, override_settings
from django.views.decorators.cache import cache_page

settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["testserver"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()


class Level(TextChoices):
    LOW = "1"


def backend(store, **options):
    own = {
        "BACKEND": "ebbdb.django.DjangoCache",
        "LOCATION": store.directory,
        "TIMEOUT": 60,
        "OPTIONS": options,
    }
    return override_settings(CACHES={"default": own})


@pytest.fixture
def cache(ebbdb_store):
    with backend(ebbdb_store, durable=False):
        yield default_cache


def test_timeouts(cache, clock):
    cache.set("default", 1)
    cache.set("for-good", 1, None)
    cache.set("not-at-all", 1, 0)
    assert cache.add("touched", 1, 1) and not cache.add("touched", 2) and cache.touch("touched", 61)
    keys = ["default", "for-good", "not-at-all", "touched"]

    assert list(cache.get_many(keys)) == ["default", "for-good", "touched"]
    clock.advance(60)
    assert list(cache.get_many(keys)) == ["for-good", "touched"]


def test_counters_versions_and_the_rest(cache, clock):
    assert cache.set_many({"n": 1, "none": None}) == []
    assert (cache.incr("n", 5), cache.decr("n"), cache.incr_version("n")) == (6, 5, 2)
    assert (cache.get("n"), cache.get("n", version=2), cache.get("none", 0)) == (None, 5, None)
    assert cache.get_or_set("lazy", lambda: 7, 100) == 7 and "lazy" in cache
    with pytest.raises(ValueError, match="not found"):
        cache.incr("n")

    assert asyncio.run(cache.aincr("lazy")) == 8
    clock.advance(99)
    assert cache.delete("lazy") and not cache.delete("lazy")
    cache.set("k", {"pair": (1, {2})})
    cache.close()
    assert cache.get("k") == {"pair": (1, {2})}
    cache.clear()
    assert not cache.has_key("k")


def test_pages_fragments_and_sessions_need_no_pickle(cache, clock):
    engine, calls = engines["django"], []

    @cache_page(10)
    def view(request):
        calls.append(request.path)
        if request.path == "/template":
            return SimpleTemplateResponse(engine.from_string("<p>{{ n }}</p>"), {"n": len(calls)})
        return JsonResponse({"n": len(calls)}, headers={"X-Own": Level.LOW})

    def get(path):
        response = view(RequestFactory().get(path))
        return response.render() if hasattr(response, "render") else response

    pages = [get(path) for path in ["/json", "/template"] * 2]
    assert [page.content for page in pages] == [b'{"n": 1}', b"<p>2</p>"] * 2
    assert (pages[2]["X-Own"], pages[2]["Content-Type"]) == ("1", "application/json")

    fragment = engine.from_string("{% load cache %}{% cache 10 name %}<b>{{ n }}</b>{% endcache %}")
    assert [fragment.render({"n": n}) for n in [1, 2]] == ["<b>1</b>"] * 2
    session = SessionStore()
    session["user"] = "ada"
    session.save()
    assert SessionStore(session.session_key)["user"] == "ada"
    clock.advance(10)
    assert get("/json").content == b'{"n": 3}'


def test_a_value_that_is_too_large_takes_the_old_one_away_and_fails_no_request(cache, caplog):
    cache.set("page", b"old")
    cache.set("page", bytes(17 << 20))
    assert cache.get("page") is None and "16 MiB" in caplog.text


def test_other_objects_need_the_option(ebbdb_store, cache):
    third = fractions.Fraction(1, 3)
    with pytest.raises(TypeError, match="serializer"):
        cache.set("k", third)
    with backend(ebbdb_store, serializer="pickle"):
        cache.set("k", third)
        assert cache.get("k") == third
    with backend(ebbdb_store, MAX_ENTRIES=10), pytest.raises(ImproperlyConfigured, match="MAX_ENTRIES"):
        cache.get("k")
