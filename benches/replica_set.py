#!/usr/bin/env python3
"""A replica set of three beside a single server, and how long a failover takes. Prints JSON lines.

Each server is started here, on loopback, and every write is synced. The rates are taken over bare
sockets, since a driver in Python would be the bottleneck. Needs pymongo.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import socket
import struct
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bson
from pymongo import MongoClient
from wire import Doc, session

OP_MSG = 2013


class Servers:
    def __init__(self, ebb: str, directory: str, count: int) -> None:
        with contextlib.ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
            self.ports = [each.getsockname()[1] for each in sockets]
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        self.command = [ebb, "serve", *(["--replica-set", "rs", "--members", hosts] if count > 1 else [])]
        self.directory, self.client = directory, MongoClient[Doc](f"mongodb://{hosts}")
        self.processes = {port: self.start(port) for port in self.ports}

    def start(self, port: int) -> subprocess.Popen[bytes]:
        command = [*self.command, f"{self.directory}/{port}", "--port", str(port)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def primary(self) -> int:
        self.client.bench.command("ping")
        return self.ports[0] if len(self.ports) == 1 else self.client.primary[1]

    def await_all(self) -> None:
        while len(self.ports) > 1 and not all(
            member["health"] and member["votes"] and member["lagCommits"] < 100
            for member in self.client.admin.command("replSetGetStatus")["members"]
        ):
            time.sleep(0.1)


@contextlib.contextmanager
def running(ebb: str, data: Path, count: int) -> Iterator[Servers]:
    with tempfile.TemporaryDirectory(dir=data) as directory:
        servers = Servers(ebb, directory, count)
        try:
            servers.client.bench.docs.create_index("expiresAt", expireAfterSeconds=0)
            servers.await_all()
            yield servers
        finally:
            servers.client.close()
            for process in servers.processes.values():
                process.terminate()
                process.wait()


def insert_for(seconds: float, port: int, batch: int, is_retryable: bool) -> int:
    """One client. As a driver does, it numbers its writes to a set. The server makes the `_id`s."""
    document = {name: value for name, value in session(0).items() if name != "_id"}
    command: Doc = {"insert": "docs", "documents": [document] * batch, "$db": "bench"}
    if is_retryable:
        command |= {"lsid": {"id": bson.Binary.from_uuid(uuid.uuid4())}, "txnNumber": bson.Int64(0)}
    body = bson.encode(command)
    message = bytearray(struct.pack("<5iB", 21 + len(body), 0, 0, OP_MSG, 0, 0) + body)
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        end = time.monotonic() + seconds
        for done in itertools.count(1):
            if is_retryable:
                struct.pack_into("<q", message, len(message) - 9, done)
            connection.sendall(message)
            reply = bson.decode(replies.read(int.from_bytes(replies.read(4), "little") - 4)[17:])
            if reply.get("n") != batch:
                raise SystemExit(f"an insert failed: {reply}")
            if time.monotonic() > end:
                return done * batch
    raise AssertionError


def rates(ebb: str, data: Path, count: int, seconds: float) -> Iterator[Doc]:
    for workload, clients, batch in [("insert-1", 1, 1), ("insert-16", 16, 1), ("insert-batches", 1, 1000)]:
        with running(ebb, data, count) as servers, ThreadPoolExecutor(clients) as pool:
            port, began = servers.primary(), time.monotonic()
            done = sum(pool.map(lambda _: insert_for(seconds, port, batch, count > 1), range(clients)))
            rate = done / (time.monotonic() - began)
            if servers.client.bench.docs.count_documents({}) != done:
                raise SystemExit("the count of documents is wrong")
            yield {"store": "set" if count > 1 else "single", "workload": workload, "ops_s": round(rate)}


def failovers(ebb: str, data: Path, kills: int) -> Iterator[Doc]:
    with running(ebb, data, 3) as servers:
        for _ in range(kills):
            servers.client.bench.docs.insert_one({})
            port, began = servers.primary(), time.monotonic()
            servers.processes[port].kill()
            servers.processes[port].wait()
            servers.client.bench.docs.insert_one({})
            yield {"store": "set", "workload": "failover", "wall_s": round(time.monotonic() - began, 2)}
            servers.processes[port] = servers.start(port)
            servers.await_all()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ebb", default="target/release/ebb")
    parser.add_argument("--data", type=Path, required=True, help="scratch directory")
    parser.add_argument("--secs", type=float, default=3)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()
    runs = [rates(args.ebb, args.data, count, args.secs) for _ in range(args.runs) for count in (1, 3)]
    for row in itertools.chain(*runs, failovers(args.ebb, args.data, args.kills)):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
