#!/usr/bin/env python3
"""`ebb serve` beside mongod, through one driver and at the same durability. Prints JSON lines.

Python is the bottleneck, so the figure to compare is operations per second of server CPU.
Each server is started here, on loopback. Needs Linux and pymongo.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import ctypes
import hashlib
import json
import os
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from pymongo import MongoClient, WriteConcern
from pymongo.collection import Collection

Doc = dict[str, Any]
LATER = datetime.now(timezone.utc) + timedelta(days=30)


def key(i: int) -> str:
    return hashlib.md5(i.to_bytes(8, "big")).hexdigest()


def session(i: int) -> Doc:
    """The shape and size (250 bytes) of the documents in src/doc.rs."""
    return {
        "_id": key(i),
        "expiresAt": LATER + timedelta(milliseconds=i),
        "userId": 2**32 + i,
        "tag": "Yp3%ALIVE%%m2Jv?",
        "ua": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20",
        "data": base64.urlsafe_b64encode(random.randbytes(90))[:82].decode(),
    }


def cpu_seconds(pid: int) -> float:
    """Of all its threads, by the process's own clock. The figures in /proc count in steps of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise SystemExit("the server has ended")
    return time.clock_gettime(clock.value)


@contextlib.contextmanager
def server(store: str, program: str, data: Path) -> Iterator[tuple[Collection[Doc], int]]:
    """Both acknowledge a write before it is synced, unless it asks for the journal."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(dir=data) as directory:
        if store == "ebbdb":
            options = ["serve", directory, "--buffered"]
        else:
            options = ["--dbpath", directory, "--bind_ip", "127.0.0.1", "--nounixsocket"]
        with subprocess.Popen([program, *options, "--port", port], stdout=subprocess.DEVNULL) as process:
            try:
                with MongoClient[Doc]("127.0.0.1", int(port), directConnection=True) as client:
                    yield client.bench.docs, process.pid
            finally:
                process.terminate()


def measure(operation: Callable[[int], object], pid: int, seconds: float) -> Doc:
    began, cpu_before, done = time.monotonic(), cpu_seconds(pid), 0
    while time.monotonic() < began + seconds:
        if not operation(done):
            raise SystemExit("an operation did not find its document")
        done += 1
    cpu = cpu_seconds(pid) - cpu_before
    return {"ops_s": round(done / seconds), "ops_per_cpu_s": round(done / cpu), "cpu_s": round(cpu, 2)}


def run(store: str, program: str, data: Path, n: int, seconds: float) -> None:
    with server(store, program, data) as (docs, pid):
        durable = docs.with_options(write_concern=WriteConcern(j=True))
        docs.create_index("expiresAt", expireAfterSeconds=0)
        for first in range(0, n, 1000):
            durable.insert_many(map(session, range(first, min(first + 1000, n))))
        for index in ["_id_", "expiresAt_1"]:  # warms the caches
            docs.count_documents({"userId": -1}, hint=index)

        def touch(i: int) -> int:
            extended = {"expiresAt": LATER + timedelta(days=1, milliseconds=i)}
            return docs.update_one({"_id": key(random.randrange(n))}, {"$set": extended}).matched_count

        workloads: dict[str, Callable[[int], object]] = {
            "wire-get": lambda _: docs.find_one({"_id": key(random.randrange(n))}),
            "wire-touch": touch,
            "wire-insert": lambda i: docs.insert_one(session(n + i)),
            "wire-insert-durable": lambda i: durable.insert_one(session(10**9 + i)),
        }
        for workload, operation in workloads.items():
            row = {"store": store, "workload": workload, "n": n, "loadavg": round(os.getloadavg()[0], 2)}
            print(json.dumps(row | measure(operation, pid, seconds)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ebb", default="target/release/ebb")
    parser.add_argument("--mongod", default="mongod")
    parser.add_argument("--data", type=Path, required=True, help="scratch directory")
    parser.add_argument("--n", type=int, default=1_000_000)
    parser.add_argument("--secs", type=float, default=5)
    args = parser.parse_args()
    for store, program in [("ebbdb", args.ebb), ("mongodb", args.mongod)]:
        run(store, program, args.data, args.n, args.secs)


if __name__ == "__main__":
    main()
