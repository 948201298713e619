"""The differences from MongoDB that docs/aggregation.md lists."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from run import Doc, dump

UNSUPPORTED = 238
ROUNDED = ["$sum", "$avg", "$asinh", "$acosh", "$atanh", "$stdDevPop", "$stdDevSamp"]


@dataclass
class Trial:
    """A command, as the conformance cases write it, and what each server made of it."""

    command: Doc
    # Whether it may hold more than one mistake.
    is_compound: bool
    mongodb: Doc
    ebbdb: Doc

    def uses(self, *words: str) -> bool:
        return any(f'"{word}"' in dump(self.command) for word in words)


def is_close(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-14)
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and is_close(list(a.values()), list(b.values()))
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(is_close, a, b))
    return dump(a) == dump(b)


def by_name(value: Any) -> Any:
    """The value with the fields of its documents in order."""
    if isinstance(value, dict):
        return {name: by_name(value[name]) for name in sorted(value)}
    return [by_name(item) for item in value] if isinstance(value, list) else value


def outcome(trial: Trial) -> str | None:
    """How the answers agree or are known to differ, or `None` if the manual does not say."""
    theirs, ours = trial.mongodb.get("code"), trial.ebbdb.get("code")
    if (theirs, dump(trial.mongodb.get("docs"))) == (ours, dump(trial.ebbdb.get("docs"))):
        return "the same error" if ours else "the same result"
    if ours == UNSUPPORTED:
        return "refused as unsupported"
    if theirs and ours and trial.is_compound:
        return "another code, of several mistakes or of two engines"
    return next((name for name, applies in listed(trial).items() if applies), None)


def listed(trial: Trial) -> dict[str, bool]:
    theirs, ours = trial.mongodb.get("code"), trial.ebbdb.get("code")
    command, answer = dump(trial.command), dump(trial.mongodb)
    is_close_by_name = is_close(by_name(trial.mongodb), by_name(trial.ebbdb))
    may_skip = trial.uses(
        "$lookup", "$setEquals", "$cond", "$ifNull", "$and", "$or", "onError", "onNull", "startOfWeek"
    )
    return {
        "MongoDB sends text that is not UTF-8": "invalid" in trial.mongodb,
        "the last digits of a double": trial.uses(*ROUNDED) and is_close(trial.mongodb, trial.ebbdb),
        "another of several equal numbers": trial.uses("$min", "$max", "$minN", "$maxN", "$percentile")
        and trial.mongodb == trial.ebbdb,
        "a decimal that is too large to round": trial.uses("$ceil", "$floor", "$round", "$trunc")
        and re.search(r'"(NaN"|-?[\d.]{35}E)', answer + dump(trial.ebbdb)) is not None,
        "an int that overflows in rounding": trial.uses("$round")
        and re.search(r"214748364[78]", command) is not None,
        "a search for the place between characters": trial.uses("$replaceAll", "$split")
        and trial.uses("", r"\\b", r"\\B")
        and not ours,
        "an ISO date with a digit left out": re.search(r"(-\d-\d+T|-\dT|T\d:)[\d:]+\.", command) is not None,
        "a startOfWeek that is not used": trial.uses("startOfWeek")
        and not trial.uses("week")
        and (theirs in (5439015, 5439016) or trial.mongodb.get("docs") == [{"v": None}]),
        "a mistake in an argument that is not needed": (trial.is_compound or trial.uses("$setEquals"))
        and bool(theirs) != bool(ours)
        and (may_skip or [{"v": None}] in (trial.mongodb.get("docs"), trial.ebbdb.get("docs"))),
        "the place of a field that a stage overwrites": trial.uses("$set") and is_close_by_name,
    }
