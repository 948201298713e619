"""The fixture that installing the package gives to pytest."""

from collections.abc import Iterator

import pytest

from .testing import ClockedStore


@pytest.fixture
def ebbdb_store(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ClockedStore]:
    """An empty store whose clock the test moves, as with `ebbdb_store.clock.advance(60)`."""
    with ClockedStore(tmp_path_factory.mktemp("ebbdb")) as store:
        yield store
