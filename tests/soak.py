#!/usr/bin/env python3
"""Count on a few expiring keys from many clients, and watch the server's memory.

Usage: soak.py PATH/TO/ebb [SECONDS]. Needs Linux and pymongo. Starts its own server on loopback.
"""

from __future__ import annotations

import datetime
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pymongo import MongoClient, ReturnDocument
from pymongo.collection import Collection

CLIENTS = 64
KEYS = 4
Doc = dict[str, Any]


def count_until(counters: Collection[Doc], end: float) -> list[tuple[Any, int]]:
    """Each reply's document and count. A key gets a new document whenever it has expired."""
    seen: list[tuple[Any, int]] = []
    while time.monotonic() < end:
        since = datetime.datetime.now(datetime.timezone.utc)
        counter = counters.find_one_and_update(
            {"key": len(seen) % KEYS},
            {"$inc": {"count": 1}, "$setOnInsert": {"since": since}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
        seen.append((counter["_id"], counter["count"]))
    return seen


def anonymous_mb(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) // 1000


def soak(uri: str, pid: int, seconds: int) -> bool:
    counters: Collection[Doc] = MongoClient(uri, maxPoolSize=CLIENTS).soak.counters
    counters.create_index("key", unique=True)
    counters.create_index("since", expireAfterSeconds=1)
    end = time.monotonic() + seconds
    memory = []
    lifetimes: dict[Any, list[int]] = defaultdict(list)
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(count_until, counters, end) for _ in range(CLIENTS)]
        while time.monotonic() < end:
            time.sleep(seconds / 12)
            memory.append(anonymous_mb(pid))
        for client in clients:
            for document, count in client.result():
                lifetimes[document].append(count)
    broken = sum(sorted(c) != list(range(1, len(c) + 1)) for c in lifetimes.values())
    total = sum(map(len, lifetimes.values()))
    print(f"{total} increments in {len(lifetimes)} lifetimes, {broken} with one lost or repeated")
    print(f"the server's anonymous memory in MB: {memory}")
    return broken == 0


def main() -> int:
    seconds = int(sys.argv[2]) if len(sys.argv) > 2 else 60
    with tempfile.TemporaryDirectory() as store:
        command = [sys.argv[1], "serve", store, "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            assert server.stdout
            try:
                uri = json.loads(server.stdout.readline())["uri"]
                return 0 if soak(uri, server.pid, seconds) else 1
            finally:
                server.terminate()


if __name__ == "__main__":
    sys.exit(main())
