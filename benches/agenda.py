#!/usr/bin/env python3
"""The poll of the job queue Agenda, on `ebb serve` and on mongod. Prints JSON lines.

One operation adds a job that is due, takes a job with Agenda's find-and-modify, and finishes it.
The collection also holds jobs that are all finished, all pending, or all due. In `idle` they are
pending, and one operation is a poll that finds nothing.
"""

import argparse
import json
import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

from pymongo.collection import Collection
from wire import Doc, measure, server

INDEX = [("name", 1), ("nextRunAt", 1), ("priority", -1), ("lockedAt", 1), ("disabled", 1)]
ORDER = [("nextRunAt", 1), ("priority", -1)]
BEGAN = datetime.now(timezone.utc)
DAY = timedelta(days=1)
FIRST_RUN = {"finished": None, "pending": BEGAN + DAY, "due": BEGAN - DAY, "idle": BEGAN + DAY}


def job(i: int, first_run: datetime | None) -> Doc:
    next_run = first_run and first_run + timedelta(milliseconds=i)
    data = {"to": f"user{i}@example.com", "template": "welcome"}
    return {"_id": i, "name": "mail", "data": data, "type": "normal", "priority": 0, "nextRunAt": next_run, "lockedAt": None}


def poll(jobs: Collection[Doc]) -> Doc | None:
    now = datetime.now(timezone.utc)
    is_due = {"lockedAt": {"$eq": None}, "nextRunAt": {"$lte": now}}
    is_abandoned = {"lockedAt": {"$lte": now - timedelta(minutes=10)}}
    query = {"name": "mail", "disabled": {"$ne": True}, "$or": [is_due, is_abandoned]}
    return jobs.find_one_and_update(query, {"$set": {"lockedAt": now}}, sort=ORDER, return_document=True)


def run(jobs: Collection[Doc], pid: int, others: str, n: int, seconds: float) -> Doc:
    jobs.create_index(INDEX)
    jobs.insert_many(job(i, FIRST_RUN[others]) for i in range(n))

    def cycle(added: Doc, expected: int) -> bool:
        jobs.insert_one(added)
        taken = poll(jobs)
        finished = {"lockedAt": None, "nextRunAt": None, "lastFinishedAt": datetime.now(timezone.utc)}
        jobs.update_one({"_id": expected}, {"$set": finished})
        return taken is not None and taken["_id"] == expected

    if not cycle(job(-1, FIRST_RUN["due"]), -1):  # warms the caches
        raise SystemExit("the first poll took the wrong job")
    if others == "idle":
        return measure(lambda _: poll(jobs) is None, pid, seconds)
    return measure(lambda i: cycle(job(n + i, FIRST_RUN["due"]), i if others == "due" else n + i), pid, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ebb", default="target/release/ebb")
    parser.add_argument("--mongod", default="mongod")
    parser.add_argument("--data", type=Path, required=True, help="scratch directory")
    parser.add_argument("--n", type=int, default=100_000)
    parser.add_argument("--secs", type=float, default=5)
    args = parser.parse_args()
    for store, program in [("ebbdb", args.ebb), ("mongodb", args.mongod)]:
        for others in FIRST_RUN:
            with server(store, program, args.data) as (jobs, pid):
                figures = run(jobs, pid, others, args.n, args.secs)
            row = {"store": store, "workload": f"agenda-{others}", "n": args.n, "loadavg": round(os.getloadavg()[0], 2)}
            print(json.dumps(row | figures), flush=True)


if __name__ == "__main__":
    main()
