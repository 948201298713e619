#!/usr/bin/env python3
"""The workload `dashboard` against a private mongod, by the server's CPU time. Prints a JSON line.

The events are those of src/events.rs. `report.py` checks that all stores gave the same answers.
"""

import argparse
import json
import os
import statistics
from pathlib import Path

from bson import DatetimeMS, Int64, ObjectId
from pymongo.collection import Collection
from wire import Doc, cpu_seconds, server

T0, WEEK_MS = 1_900_000_000_000, 7 * 24 * 3_600_000
RUNS = 5
COUNT = {"n": {"$sum": 1}}
BY_HOUR: list[Doc] = [
    {"$group": {"_id": {"$dateTrunc": {"date": "$at", "unit": "hour"}}, **COUNT}},
    {"$sort": {"_id": 1}},
    {"$set": {"_id": {"$toLong": "$_id"}}},
]
USERS: list[Doc] = [{"$group": {"_id": "$userId"}}, {"$count": "n"}]
TOP_TEN: list[Doc] = [{"$group": {"_id": "$page", **COUNT}}, {"$sort": {"n": -1, "_id": 1}}, {"$limit": 10}]


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def event(i: int, n: int) -> Doc:
    random = [mix(4 * i + k) for k in range(4)]
    return {
        "_id": ObjectId(i.to_bytes(12, "big")),
        "at": DatetimeMS(T0 - WEEK_MS + i * WEEK_MS // n),
        "userId": Int64(random[0] % 100_000),
        "action": ["view", "click", "search", "purchase"][random[1] % 4],
        "page": f"/products/{random[2] % (1 + random[3] % 1000)}",
        "millis": random[1] % 997,
        "ua": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20",
    }


def checksum(answers: list[Doc]) -> int:
    total = 0
    for byte in "".join(f"{row.get('_id', '')} {row['n']}\n" for row in answers).encode():
        total = mix(total ^ byte)
    return total % 2**32


def measure(events: Collection[Doc], pid: int, pipeline: list[Doc], answers: list[Doc]) -> float:
    """The median CPU time in milliseconds, after a run that warms the caches and gives the answer."""
    events.database.client.admin.command("fsync")
    answers += events.aggregate(pipeline)
    runs = []
    for _ in range(RUNS):
        before = cpu_seconds(pid)
        list(events.aggregate(pipeline))
        runs.append(cpu_seconds(pid) - before)
    return round(statistics.median(runs) * 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mongod", default="mongod")
    parser.add_argument("--data", type=Path, required=True, help="scratch directory")
    parser.add_argument("--n", type=int, default=1_000_000)
    args = parser.parse_args()
    row: Doc = {"store": "mongodb", "workload": "dashboard", "n": args.n}
    answers: list[Doc] = []
    with server("mongodb", args.mongod, args.data) as (events, pid):
        # Its default engine yields all the time while it groups, and took ten times the CPU.
        events.database.client.admin.command("setParameter", 1, internalQueryFrameworkControl="forceClassicEngine")
        # mongod goes by the real clock, so it gets the longest lifetime that there is.
        events.create_index("at", expireAfterSeconds=2**31 - 1)
        events.insert_many(event(i, args.n) for i in range(args.n))
        for name, pipeline in [("by_hour", BY_HOUR), ("users", USERS), ("top_ten", TOP_TEN)]:
            row[f"{name}_cpu_ms"] = measure(events, pid, pipeline, answers)
        events.create_index("userId")
        row["users_indexed_cpu_ms"] = measure(events, pid, USERS, answers)
    print(json.dumps(row | {"answers": checksum(answers), "loadavg": round(os.getloadavg()[0], 2)}))


if __name__ == "__main__":
    main()
