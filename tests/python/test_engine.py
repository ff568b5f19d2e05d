"""The manager, writers, readers and metrics, as an engine uses them."""

import itertools
import logging
import multiprocessing
import pickle
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import cutdeck
import numpy as np
import pyarrow as pa
import pytest
from tables import sales, spark_partitions

ROOT = Path(__file__).parents[2]
TABLE = sales(30_000)
MAPS = [TABLE[:10_000], TABLE[10_000:20_000], TABLE[20_000:]]
HASHED = cutdeck.Dependency(TABLE.schema, "customer", partitions=4)
IDS = spark_partitions(TABLE["customer"].to_numpy(), 4)


@pytest.fixture
def manager(tmp_path):
    with cutdeck.Manager(directory=tmp_path) as manager:
        yield manager


def run_map(manager, handle, index, map_id=None):
    with manager.writer(handle, index, map_id) as writer:
        writer.write(MAPS[index])
        return writer.commit()


def run_maps(manager, dependency):
    handle = manager.register(7, len(MAPS), dependency)
    for index in reversed(range(len(MAPS))):
        assert manager.commit(run_map(manager, handle, index)) == "won"
    return handle


def executor(directory, driver):
    with cutdeck.Manager({"spark.cutdeck.server.address": "127.0.0.1:0", **SECRET}, directory=directory) as manager:
        handle = driver.recv()
        driver.send([run_map(manager, handle, index) for index in range(len(MAPS))])
        driver.send(pa.table(manager.reader(handle, driver.recv())))
        driver.recv()


SECRET = {"spark.authenticate.secret": "known to both"}


def test_messages_pickle_between_processes(tmp_path):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=executor, args=(tmp_path / "executor", theirs), daemon=True)
    child.start()
    with cutdeck.Manager(SECRET, directory=tmp_path / "driver") as driver:
        handle = driver.register(7, 3, HASHED)
        assert pickle.loads(pickle.dumps(handle)) == cutdeck.Handle(bytes(handle)) == handle
        assert (handle.shuffle_id, handle.maps, handle.partitions) == (7, 3, 4)
        ours.send(handle)
        statuses = ours.recv()
        assert [(status.map_index, driver.commit(status)) for status in statuses] == [(at, "won") for at in range(3)]
        ours.send(driver.plan_read(handle, 1))
        assert ours.recv() == TABLE.filter(IDS == 1)
        with driver.reader(handle, 2) as reader:
            assert pa.table(reader) == TABLE.filter(IDS == 2)
            assert reader.figures.remote_blocks_read == 3
        driver.unregister(handle)
    ours.send("done")
    child.join()


def test_a_lost_map_is_named_and_run_again(manager, files):
    handle = run_maps(manager, HASHED)
    (lost,) = (path for path in files() if path.name == "shuffle_7_1_0.data")
    lost.unlink()
    with pytest.raises(cutdeck.FetchFailedError) as caught, manager.reader(handle, 3) as reader:
        pa.table(reader)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.shuffle_id, error.map_index, error.partition) == (7, 1, 3)
    assert manager.report_lost_map(handle, error.map_id) == 1
    assert manager.missing_maps(handle) == [1]
    with pytest.raises(cutdeck.MissingMapOutputError):
        manager.reader(handle, 3)
    assert manager.commit(run_map(manager, handle, 1, map_id=100)) == "won"
    assert manager.commit(run_map(manager, handle, 1, map_id=101)) == "superseded"
    assert pa.table(manager.reader(handle, 3)) == TABLE.filter(IDS == 3)
    assert manager.report_lost_location(handle, error.location) >= 2
    manager.unregister(handle)
    assert not files()
    with pytest.raises(cutdeck.NotFoundError):
        manager.missing_maps(handle)


def test_ranges_split_their_samples(manager):
    ranges = cutdeck.Dependency(TABLE.schema, "price", partitions=3, partitioning="range", sort=True, samples=TABLE)
    handle = run_maps(manager, ranges)
    parts = [pa.table(manager.reader(handle, partition)) for partition in range(3)]
    assert pa.concat_tables(parts) == TABLE.sort_by("price")
    assert min(map(len, parts)) > 9000
    assert min(manager.partition_bytes(handle)) > 9000 * 6


@pytest.mark.parametrize("convert", [list, np.int8, np.uint32, pa.array])
def test_files_that_the_engine_moves(manager, tmp_path, convert):
    given = cutdeck.Dependency(TABLE.schema, partitions=4, partitioning="given")
    with manager.file_writer(given, tmp_path / "data", tmp_path / "spill") as writer:
        writer.write(TABLE.to_batches(7000), convert(IDS))
        offsets = [0, *itertools.accumulate(writer.finish())]
        assert writer.figures.records_written == len(TABLE)
    extent = (tmp_path / "data", *offsets[2:4])
    assert pa.table(manager.file_reader(given, 2, [extent, extent])) == pa.concat_tables([TABLE.filter(IDS == 2)] * 2)
    with pytest.raises(cutdeck.CorruptError), manager.file_reader(given, 1, [extent]) as reader:
        pa.table(reader)


@pytest.mark.parametrize("ids", [[0] * 9_999, [0] * 10_001, [-1] * 10_000, [0] * 9_999 + [4], None])
def test_wrong_ids_never_commit_part_of_a_write(manager, ids):
    handle = manager.register(0, 1, cutdeck.Dependency(TABLE.schema, partitions=4, partitioning="given"))
    with manager.writer(handle, 0) as writer:
        with pytest.raises(cutdeck.InvalidArgumentError):
            writer.write(MAPS[0], ids)
        try:
            manager.commit(writer.commit())
        except (cutdeck.InvalidStateError, cutdeck.CancelledError):
            return
    assert not pa.table(manager.reader(handle, range(4)))


def test_misuse_is_refused(manager):
    handle = run_maps(manager, HASHED)
    reader = manager.reader(handle, 0)
    pa.table(reader)
    with pytest.raises(pa.ArrowInvalid, match="read once"):
        pa.table(reader)
    with pytest.raises(cutdeck.Error, match="handle"):
        cutdeck.Handle(b"not a handle")
    with pytest.raises(cutdeck.OutOfMemoryError):
        cutdeck.Manager(memory="4m").writer(handle, 0, 50).write(TABLE[:1].set_column(2, "word", [["x" * 2**23]]))
    manager.close()
    with pytest.raises(cutdeck.InvalidStateError, match="closed"):
        manager.missing_maps(handle)


def test_metrics_and_log_lines(tmp_path, caplog):
    with cutdeck.Metrics("executor") as metrics, cutdeck.Manager(directory=tmp_path, metrics=metrics) as manager:
        with caplog.at_level(logging.INFO, "cutdeck"):
            run_maps(manager, HASHED)
        source = metrics.source("engine")
        source.count("tasks", 3), source.set("load", 0.5), source.time("planning", timedelta(milliseconds=2))
        source.mark("rows", 9), source.record("sizes", 40)
        seen = {".".join(name.split(".")[-2:]): value for name, value in metrics.snapshot().items()}
        assert manager.figures.records_written == seen["executor.shuffleRecordsWritten"] == len(TABLE)
    assert (seen["engine.tasks"], seen["engine.load"], seen["engine.sizes"]["max"]) == (3, 0.5, 40)
    assert (seen["engine.rows"]["count"], seen["engine.planning"]["count"]) == (9, 1)
    assert "registered shuffle 7" in caplog.text


def test_every_figure_and_kind_of_error_has_its_name():
    figures = re.findall(r"#define CUTDECK_FIGURE_(\w+) (\d+)", (ROOT / "include/cutdeck.h").read_text())
    numbered = [(name.upper(), str(at)) for at, name in enumerate(cutdeck.Figures._fields)]
    assert numbered == [figure for figure in figures if figure[0] != "COUNT"]
    kinds = re.search(r"pub enum ErrorKind \{(.*?)\n\}", (ROOT / "src/error.rs").read_text(), re.DOTALL)[1]
    classes = {type(cutdeck.errors._of_kind(kind, "", None)) for kind in re.findall(r"^    (\w+),", kinds, re.M)}
    assert classes == set(cutdeck.Error.__subclasses__())


def test_the_command_serves_and_verifies(manager, tmp_path):
    run_maps(manager, HASHED)
    command = [sys.executable, "-m", "cutdeck"]
    assert subprocess.run([*command, "verify", tmp_path]).returncode == 0
    assert subprocess.run([*command, "verify", tmp_path / "missing"]).returncode == 1
    serve = [*command, "serve", "--dir", tmp_path, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        line = server.stdout.readline()
        server.terminate()
    assert ("http://127.0.0.1:" in line, server.returncode) == (True, 0)
