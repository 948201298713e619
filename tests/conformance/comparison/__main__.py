"""Send the same random commands to a real mongod and to EbbDB, and print where they differ."""

from __future__ import annotations

import argparse
import sys
import uuid
from collections import Counter
from collections.abc import Iterator

from bson.errors import InvalidBSON
from pymongo.database import Database
from pymongo.errors import OperationFailure
from run import CODEC, Context, Doc, connect, dump

from .differences import Trial, outcome
from .expressions import OPERATORS, Expressions
from .pipelines import Pipelines

PIPELINES_PER_DATA_SET = 50
Servers = list[Database[Doc]]


def answer(db: Database[Doc], command: Doc) -> Doc:
    try:
        return {"docs": Context().to_json(list(db.cursor_command(command, codec_options=CODEC)))}
    except OperationFailure as error:
        return {"code": error.code}
    except InvalidBSON:
        return {"invalid": True}


def attempt(servers: Servers, command: Doc, is_compound: bool) -> Trial:
    mongodb, ebbdb = (answer(db, command) for db in servers)
    return Trial(Context().to_json(command), is_compound, mongodb, ebbdb)


def fill(servers: Servers, name: str, documents: list[Doc]) -> None:
    for db in servers:
        db.command("delete", name, deletes=[{"q": {}, "limit": 0}])
        db.command("insert", name, documents=documents)


def expression_trials(servers: Servers, seed: int, count: int, only: str) -> Iterator[Trial]:
    random = Expressions(seed)
    operators = [each for each in OPERATORS if only in each[0]]
    fill(servers, "c", [{"_id": 1}])
    for _ in range(count):
        random.begin()
        depth = random.choice([0, 0, 0, 0, 1, 2])
        call = random.call(*random.choice(operators), depth)
        call = random.malformed(call) if random.often(0.03) else call
        stages = [{"$replaceWith": {"$literal": random.fields}}, {"$replaceWith": {"v": call}}]
        yield attempt(
            servers, {"aggregate": "c", "pipeline": stages, "cursor": {}}, depth > 0 or random.oddities > 1
        )


def pipeline_trials(servers: Servers, seed: int, count: int) -> Iterator[Trial]:
    random = Pipelines(seed)
    for number in range(count):
        if number % PIPELINES_PER_DATA_SET == 0:
            random.move()
            fill(servers, "events", random.collection(12))
            fill(servers, "users", random.collection(6))
        variables = {"given": {"$literal": random.member()}}
        command = {"aggregate": "events", "pipeline": random.pipeline(2), "let": variables, "cursor": {}}
        yield attempt(servers, command, is_compound=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m comparison", description=__doc__)
    parser.add_argument("--mongodb", required=True, metavar="URI", help="a loopback mongod")
    parser.add_argument("--ebbdb", required=True, metavar="URI", help="a loopback `ebb serve`")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--expressions", type=int, default=20_000, metavar="N")
    parser.add_argument("--pipelines", type=int, default=2_000, metavar="N")
    parser.add_argument("--only", default="", metavar="SUBSTR", help="select operators by name")
    args = parser.parse_args()
    name = f"comparison_{uuid.uuid4().hex[:16]}"
    servers = [connect(uri)[name] for uri in (args.mongodb, args.ebbdb)]
    outcomes: Counter[str | None] = Counter()
    try:
        for trials in (
            expression_trials(servers, args.seed, args.expressions, args.only),
            pipeline_trials(servers, args.seed, args.pipelines),
        ):
            for trial in trials:
                found = outcome(trial)
                outcomes[found] += 1
                if found is None:
                    print(dump({"cmd": trial.command, "mongodb": trial.mongodb, "ebbdb": trial.ebbdb}))
    finally:
        for db in servers:
            db.command("dropDatabase")
    for found, count in outcomes.most_common():
        print(f"{count:8} {found or 'DIFFERENT'}")
    return 1 if outcomes[None] else 0


if __name__ == "__main__":
    sys.exit(main())
