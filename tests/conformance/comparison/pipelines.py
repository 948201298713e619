"""Random pipelines over two small collections, `events` and `users`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bson import MaxKey, MinKey
from run import Doc

from .values import Values

BY_ID = {"$sort": {"_id": 1}}
# Arrays that differ may tie in a sort, unless they are inside a document.
WRAP_ID = {"$set": {"_id": {"$arrayToObject": [[["is", "$_id"]]]}}}


class Pipelines(Values):
    """Each stage keeps `_id` unique and sorts by it, so that there is one right answer."""

    def collection(self, size: int) -> list[Doc]:
        def row(number: int) -> Doc:
            fields = {
                "key": self.member(),
                "keys": self.array(),
                "n": self.choice([self.small(), self.randint(0, 40) / 4, None, "text"]),
                "any": self.storable(),
                "at": self.date(),
                "sub": self.choice([self.document(), [self.document(), self.document()]]),
            }
            return {"_id": number, **{name: value for name, value in fields.items() if self.often(0.85)}}

        return [row(number) for number in range(size)]

    def storable(self) -> Any:
        """After a sort, a join in MongoDB can turn MinKey and MaxKey into documents."""
        value = self.anything()
        return None if isinstance(value, (MinKey, MaxKey)) else value

    def path(self) -> str:
        return self.choice(["key", "key", "keys", "n", "sub.a", "_id", "none"])

    def value(self) -> Any:
        return self.choice([f"${self.path()}", f"${self.path()}", {"$type": "$any"}, {"x": "$n"}])

    def accumulator(self) -> Doc:
        # For a path through an array, the two engines of MongoDB disagree with each other.
        order = {self.choice(["key", "keys", "n", "none"]): self.choice([1, -1]), "_id": 1}
        count = self.choice([1, 2, 3, 100])
        choices: list[Doc] = [
            {self.choice(["$sum", "$avg", "$stdDevPop", "$stdDevSamp"]): "$n"},
            {self.choice(["$min", "$max", "$first", "$last", "$push", "$addToSet"]): self.value()},
            {self.choice(["$firstN", "$lastN", "$minN", "$maxN"]): {"input": self.value(), "n": count}},
            {self.choice(["$top", "$bottom"]): {"output": self.value(), "sortBy": order}},
            {self.choice(["$topN", "$bottomN"]): {"output": self.value(), "sortBy": order, "n": count}},
            {self.choice(["$concatArrays", "$setUnion"]): "$keys"},
            {"$percentile": {"input": "$n", "p": [0, self.random(), 0.999], "method": "approximate"}},
            {"$median": {"input": "$n", "method": "approximate"}},
            {"$count": {}},
        ]
        return self.choice(choices)

    def accumulating(self, stage: str, specification: Doc) -> list[Doc]:
        columns = {name: self.accumulator() for name in ("key", "out")}
        sets = [name for name, column in columns.items() if {"$addToSet", "$setUnion"} & set(column)]
        ordered = [{"$set": {name: {"$sortArray": {"input": f"${name}", "sortBy": 1}}}} for name in sets]
        return [
            {stage: specification | (columns if stage == "$group" else {"output": columns})},
            *ordered,
            WRAP_ID,
            BY_ID,
        ]

    def group(self, _depth: int) -> list[Doc]:
        unit = self.choice(["hour", "day", "month"])
        time = {"$dateTrunc": {"date": "$at", "unit": unit, "timezone": self.home}}
        return self.accumulating("$group", {"_id": self.choice([None, self.value(), time])})

    def bucket(self, _depth: int) -> list[Doc]:
        bounds = sorted(self.sample(range(-2, 11), 3))
        default = {"default": "other"} if self.often(0.9) else {}
        return self.accumulating("$bucket", {"groupBy": "$n", "boundaries": bounds, **default})

    def match(self, _depth: int) -> list[Doc]:
        test, value = self.choice(["$eq", "$ne", "$lt", "$gte"]), self.member()
        by_expression = {"$expr": {test: [f"${self.path()}", self.choice([{"$literal": value}, "$$given"])]}}
        return [{"$match": self.choice([{self.path(): {test: value}}, by_expression])}]

    def reshape(self, _depth: int) -> list[Doc]:
        renumbered: list[Doc] = [
            {
                "$unwind": {
                    "path": "$keys",
                    "includeArrayIndex": "i",
                    "preserveNullAndEmptyArrays": self.often(0.5),
                }
            },
            {"$set": {"_id": {"$mergeObjects": {"of": "$_id", "i": "$i"}}}},
            BY_ID,
        ]
        choices: list[list[Doc]] = [
            [{"$set": {self.choice(["key", "n", "sub.b"]): self.value()}}],
            [{"$project": {"key": 1, "keys": 1, "n": self.value()}}],
            [
                {"$sort": {self.path(): -1, "_id": 1}},
                {self.choice(["$skip", "$limit"]): self.randint(1, 6)},
                BY_ID,
            ],
            renumbered,
        ]
        return self.choice(choices)

    def lookup(self, depth: int) -> list[Doc]:
        fields = {"localField": self.path(), "foreignField": self.path()}
        test = {"$match": {"$expr": {self.choice(["$eq", "$eq", "$lt"]): [f"${self.path()}", "$$outer"]}}}
        inner = {"let": {"outer": self.value()}, "pipeline": [test, *self.pipeline(depth - 1)]}
        forms: list[Doc] = [fields, inner, fields | inner, {"pipeline": self.pipeline(depth - 1)}]
        form = self.choice(forms)
        ordered = {"$set": {"out": {"$sortArray": {"input": "$out", "sortBy": {"_id": 1}}}}}
        return [{"$lookup": {"from": "users", **form, "as": "out"}}, ordered]

    def union(self, depth: int) -> list[Doc]:
        apart = {"$set": {"_id": {"$mergeObjects": {"from": self.getrandbits(30), "id": "$_id"}}}}
        return [{"$unionWith": {"coll": "users", "pipeline": [*self.pipeline(depth - 1), apart]}}, BY_ID]

    def facet(self, _depth: int) -> list[Doc]:
        return [{"$facet": {"out": self.pipeline(0), "keys": [{"$count": "n"}]}}, {"$set": {"_id": 0}}]

    def pipeline(self, depth: int) -> list[Doc]:
        makers: list[Callable[[int], list[Doc]]] = [
            self.match,
            self.reshape,
            self.group,
            self.group,
            self.bucket,
        ]
        makers += [self.lookup, self.lookup, self.union, self.facet] if depth else []
        return [
            BY_ID,
            *(stage for make in self.choices(makers, k=self.randint(1, 2)) for stage in make(depth)),
        ]
