"""pymongo on an embedded store, and the test clock."""

import datetime as dt
import os
import socket
import subprocess
import sys

import ebbdb
import pymongo
import pytest
from ebbdb.testing import ClockedStore


@pytest.mark.parametrize("name", ["store", "Upper Case, é & 100%?", "long" * 50])
def test_a_client_and_a_uri_reach_a_store_at_any_path(tmp_path, name):
    with ebbdb.MongoClient(tmp_path / name) as client:
        assert isinstance(client, pymongo.MongoClient)
        client.app.items.insert_one({"_id": 1})
    assert not (tmp_path / name / "ebb.sock").exists()

    count = "import pymongo, sys; print(pymongo.MongoClient(sys.argv[1]).get_database().items.count_documents({}))"
    assert subprocess.check_output([sys.executable, "-c", count, ebbdb.uri(tmp_path / name, "app")]) == b"1\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_the_port_of_a_uri_admits_no_other_user(ebbdb_store, host):
    """The store answers a message whose length is wrong, and the relay does not."""
    port = int(ebbdb_store.uri.rsplit(":", 1)[1])
    ask = f"""if True:
        import os, socket, sys
        address = socket.getaddrinfo({host!r}, {port}, type=socket.SOCK_STREAM)[0]
        os.setuid(int(sys.argv[1]))
        with socket.socket(address[0]) as connection:
            connection.connect(address[4])
            try:
                connection.sendall(bytes(16))
                print(len(connection.recv(1)))
            except ConnectionError:
                print(0)
    """
    answers = [subprocess.check_output([sys.executable, "-c", ask, user]) for user in ["0", "12345"]]
    assert answers == [b"1\n", b"0\n"]


def test_a_uri_ends_with_the_store_of_a_test(tmp_path):
    with ClockedStore(tmp_path) as store:
        assert store.uri == ebbdb.uri(tmp_path)
        port = int(store.uri.rsplit(":", 1)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_transactions_and_change_streams_work(ebbdb_store):
    client = ebbdb_store.client()
    with client.app.items.watch() as changes, client.start_session() as session:
        session.with_transaction(
            lambda own: client.app.items.insert_many([{"_id": 1}, {"_id": 2}], session=own)
        )
        assert [next(changes)["documentKey"] for _ in range(2)] == [{"_id": 1}, {"_id": 2}]


def test_one_clock_serves_whatever_opens_the_directory(ebbdb_store, clock):
    cache, app = ebbdb.Cache(ebbdb_store.directory), pymongo.MongoClient(ebbdb_store.uri).app
    app.create_collection("tokens", expireInto="lapsed").create_index("issued", expireAfterSeconds=600)
    app.tokens.insert_one({"issued": clock.now()})
    cache.set("k", 1, expire=600)

    clock.advance(dt.timedelta(seconds=599.999))
    assert (len(cache), app.tokens.count_documents({}), app.lapsed.count_documents({})) == (1, 1, 0)
    app.command("testClock", advanceMillis=1)
    assert (len(cache), app.tokens.count_documents({}), app.lapsed.count_documents({})) == (0, 0, 1)

    clock.set(dt.datetime(2020, 1, 1, tzinfo=dt.timezone.utc))
    assert (clock.now().year, len(cache)) == (2020, 0)
    app.client.close()


def test_importing_the_package_imports_no_framework(run_script):
    assert (
        run_script("import ebbdb, sys; print({'pymongo', 'django', 'pytest'} & set(sys.modules))") == "set()"
    )
