"""Seeded random tables of every SQL type, nested to any depth."""

import itertools
import random

from harness import VERSION

from make_fixtures import FIXED, NESTED, RESERVED, VARIABLE

SINCE = {"collated": (4, 0), "variant": (4, 0), "time": (4, 1), "point": (4, 3), "nanos": (4, 3)}
TYPES = [
    expression
    for name, expression in (FIXED | VARIABLE | RESERVED | NESTED).items()
    if SINCE.get(name, VERSION) <= VERSION
]
SORTED_BY_SPARK = ("collated", "point", "calendar", "nanos")
KEY_TYPES = [
    kind for name, kind in (FIXED | VARIABLE | RESERVED).items() if kind in TYPES and name not in SORTED_BY_SPARK
]
FEATURES = {f"spark.sql.{feature}.enabled": "true" for feature in ("timeType", "timestampNanosTypes", "geospatial")}


class Schema:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"i{number}" for number in itertools.count())

    def columns(self, types, depth):
        return [f"{self.value(kind, 'id', depth)} c{index}" for index, kind in enumerate(types)]

    def value(self, kind, place, depth):
        """An expression of the type, perhaps inside containers. `place` tells apart the values of a column."""
        pick = self.random.choice
        draw = f"xxhash64({place}, {self.random.getrandbits(30)})"
        index = next(self.names)
        indexes = f"slice(sequence(0, 69), 1, int(pmod({draw}, {pick([3, 5]) if depth > 1 else pick([3, 70])})))"
        shape = pick(["array", "map", "struct", "plain"]) if depth else "plain"
        if shape == "plain":
            # Constant, few-valued, rising and random columns are each encoded differently.
            number = pick(["7L", f"xxhash64(pmod({draw}, 5))", "id * 3", draw, draw])
            value = f"transform(array({number}), r -> {kind})[0]"
        elif shape == "struct":
            value = f"struct({self.value(kind, place, depth - 1)}, {self.value(pick(TYPES), place, 0)})"
        else:
            items = f"transform({indexes}, {index} -> {self.value(kind, f'{place}, {index}', depth - 1)})"
            value = items if shape == "array" else f"map_from_arrays({indexes}, {items})"
        return f"if(pmod(xxhash64({draw}), 100) < {pick([0, 0, 2, 30, 95])}, null, {value})"
