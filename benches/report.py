#!/usr/bin/env python3
"""Makes the tables of docs/benchmarks.md and docs/replica-sets.md, and the chart, from the results in benches/results/."""

import json
import math
import re
import statistics
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
NAMES = {"ebbdb": "EbbDB", "sqlite": "SQLite", "redb": "redb", "fjall": "fjall", "lmdb": "LMDB",
         "rocksdb": "RocksDB", "mongodb": "mongod", "sqlite-secure": "SQLite", "valkey": "Valkey",
         "diskcache": "diskcache"}


class Row(NamedTuple):
    """One figure: what it is called, and where it is found."""

    label: str
    part: str
    workload: str
    metric: str = "ops_s"
    unit: str = "/s"
    n: int | None = None

    def medians(self) -> dict[str, float]:
        """The median for each store that finished the workload."""
        found: dict[str, list[float]] = {}
        parts = [self.part, "mongodb"] if self.part == "main" else [self.part]
        for line in "".join((ROOT / f"benches/results/{part}.jsonl").read_text() for part in parts).splitlines():
            result = json.loads(line)
            if result["workload"] == self.workload and result.get(self.metric) is not None and self.n in (None, result.get("n")):
                found.setdefault(result["store"], []).append(result[self.metric])
        return {store: statistics.median(values) for store, values in found.items()}

    def lead(self) -> tuple[str, float]:
        """The best peer, and how many times better EbbDB is."""
        peers = self.medians()
        ours = peers.pop("ebbdb")
        ratios = {peer: ours / value if self.unit == "/s" else value / ours for peer, value in peers.items()}
        return min(ratios.items(), key=lambda pair: pair[1])


MILLION = [
    Row("load, ascending keys", "main", "load-events"),
    Row("load, random keys", "main", "load-sessions"),
    Row("load, random keys and deadlines", "scatter", "load-sessions"),
    Row("synced inserts, 1 thread", "main", "durable-1"),
    Row("synced inserts, 16 threads", "main", "durable-16"),
    Row("get", "main", "get"),
    Row("get, 2 threads", "main", "get-2"),
    Row("extend a deadline", "main", "touch"),
    Row("expire all", "main", "expire-all", "wall_s", " s"),
    Row("expire half", "main", "expire-half", "wall_s", " s"),
    Row("expire half, random deadlines", "scatter", "expire-half", "wall_s", " s"),
    Row("expire the oldest 1%", "main", "expire-1pct", "wall_s", " s"),
    Row("p99 while half expire", "main", "expire-half", "during_p99_ms", " ms"),
    Row("slowest call while half expire", "main", "expire-half", "during_max_ms", " ms"),
    Row("query by equality", "main", "queries", "equality_s"),
    Row("query for the newest 20", "main", "queries", "newest_s"),
    Row("scan with a filter", "main", "queries", "scans_s"),
    Row("1,000 collections: load", "main", "collections", "load_s"),
    Row("1,000 collections: get", "main", "collections", "get_s"),
    Row("1,000 collections: open", "main", "collections", "open_ms", " ms"),
    Row("open", "main", "reopen", "open_ms", " ms"),
    Row("open after a kill", "main", "crash", "open_ms", " ms"),
    Row("disk, ascending keys", "main", "load-events", "disk_mb", " MB"),
    Row("disk, random keys", "main", "load-sessions", "disk_mb", " MB"),
]
CPU = [Row(row.label, row.part, row.workload, "ops_per_cpu_s") for row in MILLION
       if row.part == "main" and row.metric == "ops_s" and row.workload != "get-2"] + [
    Row("expire all", "main", "expire-all", "cpu_s", " s"),
    Row("expire half", "main", "expire-half", "cpu_s", " s"),
]
TEN_MILLION = [
    Row("load, ascending keys", "large", "load-events"),
    Row("load, random keys", "large", "load-sessions"),
    Row("disk, ascending keys", "large", "load-events", "disk_mb", " MB"),
    Row("disk, random keys", "large", "load-sessions", "disk_mb", " MB"),
    Row("get", "large-memory", "get"),
    Row("expire the oldest 1%", "large-memory", "expire-1pct", "wall_s", " s"),
    Row("written to expire it", "large-memory", "expire-1pct", "written_mb", " MB"),
]
SHAPES = [
    Row("disk: the usual documents", "shapes", "disk-sessions", "disk_mb", " MB"),
    Row("disk: logins", "shapes", "disk-logins", "disk_mb", " MB"),
    Row("disk: log events", "shapes", "disk-logs", "disk_mb", " MB"),
    Row("load: logins", "shapes", "disk-logins"),
    Row("load: log events", "shapes", "disk-logs"),
    Row("cold lookup: read", "shapes", "cold", "lookup_read_kb", " kB"),
    Row("cold lookup: median", "shapes", "cold", "lookup_p50_ms", " ms"),
    Row("cold scan", "shapes", "cold", "scan_s", " s"),
]
DELETES = [
    Row("written", "erasure", "deletes", "written_mb", " MB"),
    Row("to the device", "erasure", "deletes", "device_mb", " MB"),
    Row("CPU", "erasure", "deletes", "cpu_s", " s"),
]
INDEXED = [
    Row("the log events as BSON", "shapes", "disk-logs-indexed", "bson_mb", " MB"),
    Row("on disk, with three indexes besides `_id`", "shapes", "disk-logs-indexed", "disk_mb", " MB"),
]
DAY = [Row(label, "erasure", "day", metric, unit) for label, metric, unit in [
    ("expired", "expired_mb", " MB"), ("written", "written_mb", " MB"), ("to the device", "device_mb", " MB"),
    ("CPU", "cpu_s", " s"), ("slowest insert", "insert_max_ms", " ms"), ("latest erasure", "erasure_lag_max_s", " s")]]
BOUNDS = [Row(f"10,000 collections: {label}", "bounds", "many-collections", metric, unit) for label, metric, unit in [
    ("most files", "files_max", ""), ("most segments", "segments_max", ""), ("most maps in the process", "maps_max", ""),
    ("most memory", "rss_anon_max_mb", " MB"), ("creating the first thousand", "create_first_tenth_ms", " ms"),
    ("creating the last thousand", "create_last_tenth_ms", " ms"), ("open", "open_ms", " ms")]] + [
    Row("arrays: most memory", "bounds", "multikey", "rss_anon_max_mb", " MB"),
    Row("queue: median pop, nothing expiring", "erasure", "queue", "calm_p50_us", " µs"),
    Row("queue: median pop, jobs expiring", "erasure", "queue", "expiring_p50_us", " µs"),
    Row("queue: p99, nothing expiring", "erasure", "queue", "calm_p99_us", " µs"),
    Row("queue: p99, jobs expiring", "erasure", "queue", "expiring_p99_us", " µs"),
]
EVENTS = [Row(label, "events", "expiry-events", metric, " ms") for label, metric in [
    ("20,000 deadlines within three seconds", "spread_ms"), ("20,000 with one deadline", "at_once_ms"),
    ("200,000 with one deadline", "many_at_once_ms")]]
WIRE = [Row(label, "wire", f"wire-{name}", "ops_per_cpu_s") for label, name in [
    ("get", "get"), ("extend a deadline", "touch"), ("insert", "insert"), ("synced insert", "insert-durable")]]
DASHBOARD = [Row(label, "dashboard", "dashboard", f"{name}_cpu_ms", " ms") for label, name in [
    ("counts by hour", "by_hour"), ("distinct users", "users"), ("distinct users, with an index on them", "users_indexed"),
    ("top ten pages", "top_ten")]]
AGENDA = [Row(label, "agenda", f"agenda-{name}", "ops_per_cpu_s") for label, name in [
    ("a job among 100,000 finished ones", "finished"), ("a job among 100,000 pending ones", "pending"),
    ("a job among 100,000 that are due", "due"), ("a poll that finds none of 100,000 due", "idle")]]
PROCESSES = [
    Row("300 short runs, 8 at once", "processes", "short-runs", "wall_s", " s"),
    Row("300 short runs, one after another", "processes", "short-runs", "in_turn_s", " s"),
    Row("4 processes insert, synced", "processes", "writers", "synced_s"),
    Row("4 processes insert, buffered", "processes", "writers", "buffered_s"),
    Row("the same, while a fifth is the owner", "processes", "writers", "all_guests_s"),
    Row("a guest's get", "processes", "guest-gets"),
]
STEADY = [("Live", "live_mb", " MB"), ("Disk, first half", "disk_early_mb", " MB"),
          ("Disk, second half", "disk_late_mb", " MB"), ("Written ÷ input", "written_per_input", ""),
          ("Device ÷ input", "device_per_input", ""), ("Files", "files_max", ""), ("Latest erasure", "erasure_lag_max_s", " s")]


def shown(value: float | None, unit: str = "", digits: int = 3) -> str:
    if value is None:
        return ""
    if value >= 1000 and unit == "/s":
        return shown(value / 1000, "k/s")
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}{unit}" if rounded >= 1000 else f"{rounded:g}{unit}"


def table(lines: list[list[str]]) -> str:
    lines.insert(1, ["---"] * len(lines[0]))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def comparison(rows: list[Row]) -> str:
    stores = [store for store in NAMES if any(store in row.medians() for row in rows)]
    lines = [["", *(NAMES[store] for store in stores), "Ratio"]]
    for row in rows:
        ratio = row.lead()[1]
        lead = shown(ratio, digits=2)
        figures = [shown(row.medians().get(store), row.unit) for store in stores]
        lines.append([row.label, *figures, f"**{lead}**" if float(lead) < 1 else lead])
    return table(lines)


def alone(rows: list[Row]) -> str:
    return table([["", "EbbDB"], *([row.label, shown(row.medians()["ebbdb"], row.unit)] for row in rows)])


def dashboard() -> str:
    checksums = Row("", "dashboard", "dashboard", "answers").medians()
    if len(checksums) < 3 or len(set(checksums.values())) > 1:
        raise SystemExit(f"EbbDB, SQLite and mongod must give the dashboard the same answers: {checksums}")
    return comparison(DASHBOARD)


def increments() -> str:
    columns = [("Rate", "ops_s", "/s"), ("Written", "written_mb", " MB"), ("Slowest call", "slowest_ms", " ms"),
               ("Latest erasure", "erasure_lag_max_s", " s")]
    lines = [["Documents", "Deadline", *(title for title, _, _ in columns)]]
    for n in [1_000_000, 10_000_000]:
        for deadline, workload in [("stays", "increments"), ("none", "increments-undated")]:
            rows = [Row("", "increments", workload, metric, unit, n) for _, metric, unit in columns]
            lines.append([f"{n:,}", deadline, *(shown(row.medians()["ebbdb"], row.unit) for row in rows)])
    return table(lines)


def steady() -> str:
    lines = [["Traffic", "Store", *(title for title, _, _ in STEADY)]]
    for traffic in ["fixed", "refresh", "mixed", "even"]:
        columns = [(Row("", "steady", f"steady-{traffic}", metric).medians(), unit) for _, metric, unit in STEADY]
        for store in columns[0][0]:
            figures = [shown(values.get(store), unit) for values, unit in columns]
            if store != "ebbdb":  # A peer may compress its deadlines, so what the search finds is noise.
                figures[-1] = ""
            lines.append([traffic if store == "ebbdb" else "", NAMES[store], *figures])
    return table(lines)


def replica_set() -> str:
    lines = [["Inserts", "Single server", "Set of three"]]
    for label, name in [("one client", "1"), ("16 clients", "16"), ("one client, 1,000 at a time", "batches")]:
        rates = Row(label, "set", f"insert-{name}").medians()
        lines.append([label, shown(rates["single"], "/s"), shown(rates["set"], "/s")])
    return table(lines)


def cache() -> str:
    sizes = {100: "100 B", 50_000: "50 kB"}
    calls = {"get": "get", "set": "unsynced set", "synced-set": "synced set", "mixed": "mixed"}
    rows = [Row(f"{'4 processes: ' if processes > 1 else ''}{label}, {size}", "cache", f"{call}-{length}-{processes}")
            for processes in [1, 4] for length, size in sizes.items() for call, label in calls.items()
            if processes > 1 or call != "mixed"]
    return comparison([*rows, Row("4 processes: the slowest one's get, 100 B", "cache", "get-100-4", "slowest_s")])


def hit_rate() -> str:
    columns = [("Hit rate", "hits_pct", "%"), ("Largest directory", "disk_mb", " MB"), ("Requests", "ops_s", "/s")]
    figures = [(Row("", "cache", "hit-rate", metric).medians(), unit) for _, metric, unit in columns]
    lines = [[NAMES[store], *(shown(values[store], unit) for values, unit in figures)] for store in figures[0][0]]
    return table([["", *(title for title, _, _ in columns)], *lines])


def chart(rows: list[Row]) -> str:
    """A bar for each row's ratio, from 1 to the right for a lead and to the left for a loss."""
    def x(ratio: float) -> int:
        return round(590 + 32 * math.log2(ratio))

    height = 22 * len(rows) + 70
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" font-family="sans-serif" font-size="13">',
             f'<rect width="900" height="{height}" fill="white"/>',
             '<text x="10" y="20" font-weight="bold">How many times better EbbDB is than the best peer, '
             'with a million documents (logarithmic)</text>']
    for tick in [0.001, 0.01, 0.1, 1, 10]:
        parts += [f'<path d="M{x(tick)} 32V{height - 28}" stroke="{"#333" if tick == 1 else "#ddd"}"/>',
                  f'<text x="{x(tick)}" y="{height - 12}" text-anchor="middle">{tick}×</text>']
    for place, row in enumerate(rows):
        (peer, ratio), y = row.lead(), 38 + 22 * place
        left, right = sorted([x(1), x(ratio)])
        parts += [f'<text x="240" y="{y + 12}" text-anchor="end">{row.label}</text>',
                  f'<rect x="{left}" y="{y}" width="{right - left}" height="15" fill="{"#1f6fb2" if ratio >= 1 else "#d95f02"}"/>',
                  f'<text x="{right + 6}" y="{y + 12}">{shown(ratio, "×", 2)} {NAMES[peer]}</text>']
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    tables = {"million": lambda: comparison(MILLION), "ten million": lambda: comparison(TEN_MILLION),
              "wire": lambda: comparison(WIRE), "steady": steady, "set": replica_set, "cpu": lambda: comparison(CPU),
              "shapes": lambda: comparison(SHAPES), "indexed": lambda: alone(INDEXED), "day": lambda: alone(DAY),
              "deletes": lambda: comparison(DELETES), "increments": increments, "bounds": lambda: alone(BOUNDS),
              "dashboard": dashboard, "agenda": lambda: comparison(AGENDA), "processes": lambda: comparison(PROCESSES),
              "cache": cache, "hit rate": hit_rate, "events": lambda: alone(EVENTS)}
    for page in [ROOT / "docs/benchmarks.md", ROOT / "docs/replica-sets.md"]:
        marked = r"(<!-- report.py: (.+) -->\n\n)(\|.*\n)+"
        page.write_text(re.sub(marked, lambda found: found[1] + tables[found[2]](), page.read_text()))
    (ROOT / "docs/benchmarks.svg").write_text(chart(MILLION))


if __name__ == "__main__":
    main()
