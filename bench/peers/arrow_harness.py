"""Hands a table of Arrow batches to c/arrow_host.cpp, on the runner's requests. Usage: LIBRARY FUNCTION"""

import ctypes as c
import sys
from collections.abc import Callable
from statistics import mean
from typing import Any

import pyarrow as pa

capsule_pointer = c.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = c.c_void_p, [c.py_object, c.c_char_p]
Keep = c.CFUNCTYPE(None, c.c_void_p)


class Run(c.Structure):
    _fields_ = (
        ("directory", c.c_char_p),
        ("schema", c.c_void_p),
        ("batches", c.POINTER(c.c_void_p)),
        ("batch_count", c.c_size_t),
        ("partitions", c.c_uint32),
        ("key", c.c_uint32),
        ("keep", Keep),
        ("counts", c.POINTER(c.c_uint64)),
        ("sum", c.c_uint64),
        ("bytes", c.c_uint64),
        ("seconds", c.c_double),
        ("write", c.c_double),
    )


class Host:
    def __init__(self, settings: dict[str, str]) -> None:
        self.settings = settings
        self.table = pa.ipc.open_stream(settings["table"]).read_all()[: int(settings["records"])]
        self.capsules = [batch.__arrow_c_array__() for batch in self.table.to_batches(int(settings["batch"]))]

    def shuffle(self, keep: object) -> dict[str, Any]:
        partitions, arrays = int(self.settings["partitions"]), [array for _, array in self.capsules]
        run = Run(
            directory=self.settings["directory"].encode(),
            schema=capsule_pointer(self.capsules[0][0], b"arrow_schema"),
            batches=(c.c_void_p * len(arrays))(*(capsule_pointer(array, b"arrow_array") for array in arrays)),
            batch_count=len(arrays),
            partitions=partitions,
            key=int(self.settings["key"]),
            keep=keep,
            counts=(c.c_uint64 * partitions)(),
        )
        if not c.CDLL(sys.argv[1])[sys.argv[2]](c.byref(run)) & 0xFF:
            sys.exit(1)
        counts = ",".join(map(str, run.counts[:partitions]))
        return {"seconds": run.seconds, "write": run.write, "bytes": run.bytes, "sum": run.sum, "counts": counts}

    def run(self) -> dict[str, object]:
        rounds = [self.shuffle(Keep()) for _ in range(int(self.settings["repeat"]))]
        return rounds[-1] | {time: mean(each[time] for each in rounds) for time in ("seconds", "write")}

    def check(self, output: str) -> dict[str, object]:
        schema = self.table.schema
        with pa.ipc.new_stream(output, schema) as stream:
            return self.shuffle(Keep(lambda batch: stream.write(pa.RecordBatch._import_from_c(batch, schema))))


def serve(load: Callable[[dict[str, str]], Any]) -> None:
    for line in sys.stdin:
        verb, *words = line.rstrip("\n").split("\t")
        settings = dict(word.split("=", 1) for word in words)
        if verb == "load":
            host = load(settings)
            reply: dict[str, object] = {"input": host.table.nbytes}
        else:
            reply = host.check(settings["output"]) if verb == "check" else host.run()
        print(*(f"{key}={value}" for key, value in reply.items()), sep="\t", flush=True)


if __name__ == "__main__":
    serve(Host)
