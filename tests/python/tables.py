"""Seeded inputs, and Spark's hash of a long from its definition."""

import numpy as np
import pyarrow as pa


def sales(rows, seed=1):
    random = np.random.default_rng(seed)
    words = np.array([f"word {number}" * (number % 4) for number in range(500)])
    return pa.table(
        {
            "row": np.arange(rows),
            "customer": random.integers(0, max(rows // 20, 1), rows),
            "word": pa.array(words[random.integers(0, 500, rows)], mask=random.random(rows) < 0.05),
            "price": random.random(rows),
        }
    )


def spark_partitions(longs, partitions):
    def rotated(words, bits):
        return words << np.uint32(bits) | words >> np.uint32(32 - bits)

    state = np.full(len(longs), 42, np.uint32)
    for half in np.ascontiguousarray(longs).view(np.uint32).reshape(-1, 2).T:
        state ^= rotated(half * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return state.view(np.int32) % partitions
