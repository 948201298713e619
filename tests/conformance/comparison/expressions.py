"""Random expressions, from a table of what each operator takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bson import Regex
from run import Doc

from .dates import SPELLINGS, date_format, date_text, spelled
from .values import NUMERALS, Values

# Operators, and the kinds of their arguments. `name=` makes one named, and `?` makes it optional.
SIGNATURES = {
    "abs ceil floor sqrt exp ln log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh": "number",
    "degreesToRadians radiansToDegrees": "number",
    "add multiply": "number number number?",
    "subtract divide mod pow log atan2": "number number",
    "round trunc": "number small?",
    "bitAnd bitOr bitXor": "integer integer? integer?",
    "bitNot": "integer",
    "sum avg stdDevPop stdDevSamp min max": "numbers number? number?",
    "median": "input=numbers method=method",
    "percentile": "input=numbers p=fractions method=method",
    "eq ne lt lte gt gte cmp and or ifNull": "anything anything",
    "cond": "anything anything anything",
    "not type isNumber isArray binarySize tsSecond tsIncrement toLower toUpper": "anything",
    "toBool toDate toDecimal toDouble toInt toLong toObjectId toString": "convertible",
    "convert": "input=convertible to=type onError=member? onNull=member?",
    "size first last reverseArray anyElementTrue allElementsTrue": "array",
    "arrayElemAt": "array small",
    "slice": "array small small?",
    "in": "member array",
    "indexOfArray": "array member small? small?",
    "range": "small small small?",
    "zip": "inputs=columns useLongestLength=flag? defaults=defaults?",
    "firstN lastN minN maxN": "input=array n=small",
    "sortArray": "input=sortable sortBy=order",
    "concatArrays setUnion setIntersection setEquals": "array array array?",
    "setDifference setIsSubset": "array array",
    "arrayToObject": "pairs",
    "objectToArray bsonSize": "document",
    "mergeObjects": "document document?",
    "concat strcasecmp": "string string",
    "strLenBytes strLenCP": "string",
    "substr substrBytes substrCP": "string small small",
    "indexOfBytes indexOfCP": "string piece small? small?",
    "split": "string sought",
    "replaceOne replaceAll": "input=string find=sought replacement=piece",
    "trim ltrim rtrim": "input=string chars=string?",
    "regexMatch regexFind regexFindAll": "input=string regex=pattern options=flags?",
    "year month dayOfMonth dayOfWeek dayOfYear hour minute second millisecond": "date=date timezone=zone?",
    "week isoWeek isoWeekYear isoDayOfWeek": "date=date timezone=zone?",
    "dateAdd dateSubtract": "startDate=date unit=unit amount=amount timezone=zone?",
    "dateDiff": "startDate=date endDate=date unit=unit timezone=zone? startOfWeek=weekday?",
    "dateTrunc": "date=date unit=unit binSize=size? timezone=zone? startOfWeek=weekday?",
    "dateToParts": "date=date timezone=zone? iso8601=flag?",
    "dateFromParts": "year=year month=month day=day hour=small? minute=small? second=amount? timezone=zone?",
    "dateFromParts ": "isoWeekYear=year isoWeek=small? isoDayOfWeek=small? millisecond=amount? timezone=zone?",
    "dateToString": "date=date format=format? timezone=zone? onNull=member?",
    "dateFromString": "dateString=dateText timezone=zone? onError=member? onNull=member?",
    "dateFromString ": "dateString=spelled format=spelling timezone=zone? onError=member?",
}
OPERATORS = [(f"${name}", kinds.split()) for names, kinds in SIGNATURES.items() for name in names.split()]

PATTERNS = [
    "a",
    "a+",
    "a*",
    "a+?",
    "(a)(b)?",
    "(a|b)+",
    "^a",
    "b$",
    r"\b",
    r"\B",
    ".",
    r"\s*,",
    "(?<n>é)|(A)",
    "",
    "(",
]
CHOICES: dict[str, list[Any]] = {
    "amount": [1, 1, 1, 2, 3, -1, -1, 7, 30, 2.0, 100_000],
    "flag": [True, True, False],
    "flags": ["", "i", "m", "s", "ix"],
    "fractions": [[0.5], [0, 0.25, 0.9, 1], [1, 0.1]],
    "method": ["approximate"],
    "order": [1, -1, {"a": 1}, {"a": -1, "b": 1}, {"a.a": 1}, {"a.0": -1}],
    "piece": ["a", "a", "b", "ab", "é", ",", ""],
    "size": [1, 2, 3, 7, 30, 2.0, 100_000],
    "type": [
        *"double string objectId bool date int long decimal null array".split(),
        1,
        16,
        {"type": "long"},
    ],
    "unit": "millisecond second minute hour hour day day week month quarter year".split(),
    "weekday": ["mon", "Sunday", "SAT", "thursday"],
}
# Operators whose result is of a kind, to nest where that kind is wanted.
SOURCES = {
    "number": "$add $multiply $pow $abs $round $avg $size $toDouble $dateDiff $hour $indexOfCP",
    "small": "$size $cmp $strLenCP $indexOfArray $dayOfWeek",
    "string": "$concat $toString $trim $substrCP $replaceAll $dateToString $type",
    "date": "$dateAdd $dateTrunc $dateFromParts $dateFromString",
    "array": "$split $range $slice $zip $setUnion $objectToArray $regexFindAll $maxN",
    "document": "$mergeObjects $dateToParts $regexFind",
}
# These are syntax, and cannot come from a field.
WRITTEN = {"columns", "defaults", "fractions", "method", "order"}


class Expressions(Values):
    """Makes expressions, and gathers the fields that they read."""

    def begin(self) -> None:
        self.fields: Doc = {}
        # How many parts of the expression were chosen to be wrong.
        self.oddities = 0
        self.move()
        self.spelling = self.choice(SPELLINGS)

    def of_kind(self, kind: str) -> Any:
        def some(make: Callable[[], Any]) -> list[Any]:
            return [make() for _ in range(self.randint(0, 4))]

        def regex() -> Regex[str]:
            return Regex(self.choice(PATTERNS), self.choice(["", "", "i"]))

        def pairs() -> list[Any]:
            found = some(lambda: [self.choice(["a", "b", "", "$c", "d.e", "\0", 1]), self.member()])
            return found if self.often(0.5) else [{"k": k, "v": v} for k, v in found]

        makers: dict[str, Callable[[], Any]] = {
            "columns": lambda: [self.operand(self.array()), self.operand(self.array())],
            "convertible": lambda: self.choice([self.anything(), self.choice(NUMERALS), date_text(self)]),
            "dateText": lambda: date_text(self),
            "day": lambda: self.choice([self.change.day] * 4 + [self.change.day - 1, 31, 0]),
            "defaults": lambda: [self.operand(self.member()), 0],
            "format": lambda: date_format(self),
            "month": lambda: self.choice([self.change.month] * 4 + [14, -1]),
            "numbers": lambda: some(self.number),
            "pairs": pairs,
            "pattern": lambda: self.choice([regex(), self.choice(PATTERNS)]),
            "sortable": lambda: some(self.choice([self.member, self.document])),
            "sought": lambda: self.choice([regex(), self.of_kind("piece")]),
            "spelled": lambda: spelled(self, self.spelling),
            "spelling": lambda: self.spelling,
            "year": lambda: self.choice([self.change.year] * 4 + [1, 9999]),
        }
        return self.choice(CHOICES[kind]) if kind in CHOICES else (makers.get(kind) or getattr(self, kind))()

    def operand(self, value: Any) -> Any:
        """The value as a constant, or from a field."""
        if self.often(0.5):
            return {"$literal": value}
        name = f"f{len(self.fields)}"
        self.fields[name] = value
        return f"${name}"

    def call(self, operator: str, parameters: list[str], depth: int) -> Doc:
        """At most one argument is of the wrong kind. It may be another call, up to `depth` deep."""
        parameters = [each.rstrip("?") for each in parameters if not each.endswith("?") or self.often(0.6)]
        odd_one = self.randrange(len(parameters)) if depth or self.often(0.3) else None
        self.oddities += odd_one is not None
        names: list[str] = []
        arguments: list[Any] = []
        for at, parameter in enumerate(parameters):
            name, _, kind = parameter.rpartition("=")
            names.append(name)
            if kind in WRITTEN or name == "useLongestLength":
                arguments.append(self.choice([None, 2, "a", []]) if at == odd_one else self.of_kind(kind))
            elif at != odd_one:
                arguments.append(self.operand(self.of_kind(kind)))
            elif depth:
                fitting = [each for each in OPERATORS if each[0] in SOURCES.get(kind, "").split()]
                arguments.append(self.call(*self.choice(fitting or OPERATORS), depth - 1))
            else:
                arguments.append("$missing" if self.often(0.15) else self.operand(self.anything()))
        return {operator: dict(zip(names, arguments)) if names[0] else arguments}

    def malformed(self, call: Doc) -> Doc:
        """The call with an argument too few or too many."""
        self.oddities += 1
        [(operator, given)] = call.items()
        if isinstance(given, list):
            return {operator: self.choice([given[:-1], [*given, *given]])}
        dropped = self.choice(list(given))
        fewer = {name: value for name, value in given.items() if name != dropped}
        return {operator: self.choice([fewer, {**given, "other": 1}, 1])}
