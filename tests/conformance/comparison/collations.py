"""Sort the same random strings in a real mongod and in EbbDB, and print where the orders differ."""

from __future__ import annotations

import argparse
import json
import random
import uuid
from itertools import pairwise

from pymongo.database import Database
from run import Doc, connect


def span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


ALPHABETS = {
    "letters": span(0x41, 0x5A) + span(0x61, 0x7A) + "0123456789",
    "ascii": span(0x20, 0x7E),
    "latin": span(0x61, 0x7A) * 4 + span(0xC0, 0x17F),
    "accents": "aeiouAE" * 3 + "\u0300\u0301\u0302\u0308\u0323\u0328",
    "greek": span(0x391, 0x3A1) + span(0x3AC, 0x3CE),
    "cyrillic": span(0x400, 0x45F),
    "hebrew": span(0x5D0, 0x5EA),
    "arabic": span(0x621, 0x63A) + span(0x641, 0x64A),
    "devanagari": span(0x905, 0x939) + span(0x93E, 0x94D),
    "thai": span(0xE01, 0xE3A) + span(0xE40, 0xE4B),
    "kana": span(0x3041, 0x3093) + span(0x30A1, 0x30F3),
    "han": span(0x4E00, 0x9FA5),
    "hangul": span(0xAC00, 0xD7A3),
    "emoji": span(0x1F600, 0x1F637),
    "scripts": "aα\u0430אاकกあ中한1",
}


def ranks(db: Database[Doc], alphabet: str, collation: Doc) -> dict[int, int]:
    """For each string's `_id`, its place in the order. Equal strings share one."""
    groups = db[alphabet].aggregate(
        [{"$group": {"_id": "$text", "ids": {"$push": "$_id"}}}, {"$sort": {"_id": 1}}],
        collation=collation,
    )
    return {each: rank for rank, group in enumerate(groups) for each in group["ids"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m comparison.collations", description=__doc__)
    parser.add_argument("--mongodb", required=True)
    parser.add_argument("--ebbdb", required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=2000, help="strings in each alphabet")
    parser.add_argument("collations", nargs="+", help="each a locale, or a collation in JSON")
    arguments = parser.parse_args()
    name, chance = f"collations_{uuid.uuid4().hex}", random.Random(arguments.seed)
    servers = [connect(uri)[name] for uri in (arguments.mongodb, arguments.ebbdb)]
    texts = {
        alphabet: [
            "".join(chance.choices(letters, k=chance.randint(1, 4))) for _ in range(arguments.count)
        ]
        for alphabet, letters in ALPHABETS.items()
    }
    try:
        for db in servers:
            for alphabet, strings in texts.items():
                db[alphabet].insert_many({"_id": n, "text": text} for n, text in enumerate(strings))
        for given in arguments.collations:
            collation = json.loads(given) if given.startswith("{") else {"locale": given}
            report = []
            for alphabet, strings in texts.items():
                theirs, ours = (ranks(db, alphabet, collation) for db in servers)
                differing = [
                    (strings[a], strings[b])
                    for a, b in pairwise(theirs)
                    if ours[a] > ours[b] or (ours[a] == ours[b]) != (theirs[a] == theirs[b])
                ]
                if differing:
                    report.append(f"{alphabet} {len(differing)} {differing[0]}")
            print(f"{given}: {'; '.join(report) or 'the same'}")
    finally:
        for db in servers:
            db.client.drop_database(name)


if __name__ == "__main__":
    main()
