#!/usr/bin/env python3
"""Generate regular expressions and texts, and print a real mongod's answers as a table.

README.md describes the table.
"""

from __future__ import annotations

import argparse
import random
import uuid

from pymongo.collection import Collection
from pymongo.errors import OperationFailure

from run import Doc, connect, dump

PATTERNS_PER_BLOCK = 250
TEXTS_PER_BLOCK = 96

# Few, so that patterns and texts often meet. Each odd one has a case, width or class of its own.
COMMON = "aabbcAB01 _-\n"
ODD = "\n\r\t\x0b\x0c\0\x08\x1b\x7f.]^[{},#&~$\\kKsSzZ9éÉßẞſ\u212aσςΣİıǅ٣中\u0301\x85\xa0\u180e\u2003\u2028😀"
LINES = ["", "\n", "\n\n", "a\n", "a\n\n", "\na", "a\nb", "a\n\nb", "a\r\n", "a\r\nb", "\r", " \n", "a\r"]
CHOSEN = [
    (r"[^\x00-\x7F]", ""), (r"[\pL]", ""), (r"^\s*$", "m"), (r"a$\n", ""), (r"^$", "m"),
    (r"\n^", "m"), (r"^\R$", ""), (r"\R\n", ""), (r"\B", ""), (r"[\w-]", ""), (r"[\w-.]", ""),
    (r"^[\p{L}\p{M} .'-]{1,255}$", ""), (r"^[^\s@]+@[^\s@]+\.[^\s@]+$", "i"), (r"^.{0,1000}$", "s"),
    (r"a{,2}", ""), (r"[[:^alpha:]]", "i"), (r"\p{Lu}", "i"), (r"[^k]", "i"), (r"a", "g"),
    (r"(?<!a)b", ""), (r"(a)\1", ""), (r"a++", ""), (r"\u0041", ""), (r"[\ud800]", ""),
    (r"[\x{d7ff}-\x{e000}]", ""), (r"[^\x{d7ff}\x{e000}]", ""), (r"[^\s\S]", ""), (r"[]a]", ""),
    (r"(*UCP)\b.\b", ""), (r"(*UCP)_", ""), (r"(*UCP)\B_", ""), (r"[^\W\pN]", ""), (r"\R?\N", ""),
]  # fmt: skip
SETS = r"\d \D \w \W \s \S \h \H \v \V \pL \PL \pN \pZ".split()
PROPERTIES = """L Lu Ll Lt L& Lc M Mn N Nd P Pd S So Z Zs C Cc Cf Cn Any Latin Greek Han Arabic Common
    Inherited Xan Xsp Xps Xwd Xuc ^L ^Lu lu sc:Greek scx=Latn Alphabetic White_Space Emoji ASCII
    Uppercase Letter IsGreek Nope""".split()
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit".split()
CODES = r"""\n \r \t \f \e \a \0 \012 \101 \141 \18 \x41 \x61 \xe9 \xA \x7F \x00 \x{e9} \x{3a3}
    \x{1F600} \o{141} \cJ \ca \N{U+41} \. \- \] \\ \$ \/ \_ \é \Qa.\E \Q]\E \Q\E \E""".split()
ASSERTIONS = r"^ ^ ^ $ $ $ \A \z \Z \b \b \B \G \K [[:<:]] [[:>:]]".split()
OPENINGS = "( ( ( (?: (?: (?i: (?-i: (?s: (?m: (?x: (?^: (?| (?<n> (?P<m> (?'o'".split()
SETTINGS = "(?i) (?-i) (?m) (?-m) (?s) (?x) (?xx) (?-x) (?^) (?U) (?n) (?J) (?im-s) (?#c)".split()
QUANTIFIERS = "* * + + ? ? *? +? ?? {2} {0} {1,} {0,2} {1,3}? {,2} {2,1} {1, 2}".split()
BACKTRACKING = r"(?=a) (?!a) (?<=a) (?<!a) (?>a) (a)\1 (?<q>a)\k<q> a*+ (a)(?1) (a)?(?(1)b) \X (*F)".split()
SYNTAX = [*"\\\\\\[[]]()(){}^$.*+?|-,:#<>=!&' ", *"abdpxENQRPcgko0128"]


class Generator(random.Random):
    def character(self) -> str:
        return self.choice(COMMON if self.random() < 0.75 else ODD)

    def text(self) -> str:
        return "".join(self.character() for _ in range(self.choice([1, 1, 2, 2, 3, 4, 6])))

    def literal(self) -> str:
        return self.character().replace("\0", r"\0")

    def named_set(self) -> str:
        if self.random() < 0.65:
            return self.choice(SETS)
        return f"\\{self.choice('ppP')}{{{self.choice(PROPERTIES)}}}"

    def member(self) -> str:
        def span() -> str:
            ends = sorted([self.character(), self.character()])
            spell = self.choice([lambda c: f"\\x{{{ord(c):x}}}", lambda c: c.replace("\0", r"\0")])
            return "-".join(map(spell, ends))

        def posix() -> str:
            return f"[:{self.choice(['', '', '^'])}{self.choice(POSIX)}:]"

        def code() -> str:
            return self.choice([*CODES, r"\b", "&&", "--", "~~"])

        return self.choice([self.literal, self.literal, span, span, self.named_set, posix, code])()

    def item(self, depth: int) -> str:
        kind = self.random()
        if kind < 0.18:
            return self.choice(ASSERTIONS)
        if kind < 0.22:
            return self.choice(SETTINGS)
        if kind < 0.225:
            return self.choice(BACKTRACKING)
        if kind < 0.5:
            atom = self.literal()
        elif kind < 0.58:
            atom = self.choice([".", ".", ".", r"\N", r"\R"])
        elif kind < 0.68:
            atom = self.named_set()
        elif kind < 0.74:
            atom = self.choice(CODES)
        elif kind < 0.9 or depth == 3:
            members = "".join(self.member() for _ in range(self.randint(1, 3)))
            atom = f"[{self.choice(['', '', '^'])}{members}]"
        else:
            atom = f"{self.choice(OPENINGS)}{self.branches(depth + 1)})"
        return atom + (self.choice(QUANTIFIERS) if self.random() < 0.35 else "")

    def branches(self, depth: int) -> str:
        def branch() -> str:
            return "".join(self.item(depth) for _ in range(self.choice([1, 1, 2, 2, 3, 4])))

        return "|".join(branch() for _ in range(self.choice([1, 1, 1, 1, 2, 3])))

    def query(self) -> tuple[str, str]:
        """Mostly well formed; otherwise with a slip of the finger, or a jumble of syntax."""
        kind, pattern = self.random(), self.branches(0)
        if kind < 0.1:
            pattern = "".join(self.choices(SYNTAX, k=self.randint(1, 7)))
        elif kind < 0.2:
            at = self.randrange(len(pattern))
            pattern = pattern[:at] + self.choice(["", *SYNTAX]) + pattern[at + self.randint(0, 1) :]
        elif kind < 0.24:
            pattern = "(*UCP)" + pattern
        return pattern, "".join(flag for flag in "imsux" if self.random() < 0.25)


def answer(texts: Collection[Doc], pattern: str, flags: str) -> str | int | None:
    try:
        found = texts.find({"text": {"$regex": pattern, "$options": flags}})
        return f"{sum(1 << text['_id'] for text in found):x}"
    except OperationFailure as error:
        return error.code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uri", required=True, help="mongodb:// URI of a mongod on loopback")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--blocks", type=int, default=8, help=f"{PATTERNS_PER_BLOCK} patterns each")
    args = parser.parse_args()
    generator = Generator(args.seed)
    with connect(args.uri) as client:
        db = client[f"patterns_{uuid.uuid4().hex[:16]}"]
        try:
            for block in range(args.blocks):
                texts = dict.fromkeys(LINES)
                while len(texts) < TEXTS_PER_BLOCK:
                    texts[generator.text()] = None
                db.texts.delete_many({})
                db.texts.insert_many({"_id": n, "text": text} for n, text in enumerate(texts))
                print(dump({"texts": list(texts)}))
                queries = [] if block else list(CHOSEN)
                queries += [generator.query() for _ in range(PATTERNS_PER_BLOCK - len(queries))]
                for pattern, flags in queries:
                    usual = answer(db.texts, pattern, flags)
                    plain = answer(db.texts, "(*NO_AUTO_POSSESS)" + pattern, flags)
                    print(dump([pattern, flags, usual] + ([] if plain == usual else [plain])))
        finally:
            client.drop_database(db)


if __name__ == "__main__":
    main()
