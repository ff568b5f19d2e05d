"""What a Dask shuffle does with files, ports and failures."""

import asyncio
import gc
import os
import signal
import subprocess
import time
from datetime import timedelta, timezone
from pathlib import Path

import cutdeck
import dask
import dask.dataframe as dd
import pandas as pd
import psutil
import pytest
from cutdeck.dask._chunks import ChunkReader, ChunkWriter
from cutdeck.dask._cluster import CutdeckShuffleRun
from distributed import Security
from frames import loopback_client, orders, partitions_of
from pandas.testing import assert_frame_equal


@pytest.fixture(autouse=True)
def enabled():
    with cutdeck.dask.enable():
        yield


def eventually(condition):
    while not condition():
        time.sleep(0.02)


@pytest.mark.parametrize("scheduler", ["threads", "sync", "processes"])
def test_a_local_scheduler_leaves_no_files(tmp_path, scheduler):
    frame, seen = dd.from_pandas(orders(), 4), tmp_path / "seen"

    def look(part):
        if list(tmp_path.glob("temporary/dask-cutdeck-*/*/*")):
            seen.touch()
        return part

    with dask.config.set(temporary_directory=str(tmp_path / "temporary"), num_workers=2):
        query = frame.drop_duplicates("key").map_partitions(look, meta=frame._meta)
        result = query.compute(scheduler=scheduler)
    assert result.sort_index().row.tolist() == orders().drop_duplicates("key").row.tolist()
    gc.collect()
    assert seen.exists()
    assert not list((tmp_path / "temporary").iterdir())


def test_a_local_shuffle_has_no_more_tasks_than_dasks_own():
    def tasks():
        return len(dd.from_pandas(orders(), 3).shuffle("key").optimize().dask)

    ours = tasks()
    cutdeck.dask.disable()
    assert ours <= tasks()


def test_local_results_keep_what_dasks_own_keep():
    zone = timezone(timedelta(seconds=61))
    frame = orders(60).assign(time=pd.date_range("2020", periods=60, tz=zone))
    frame.attrs = {"unit": "kg"}
    for columns in (["key", "word"], ["key", "word", "time"]):
        unknown = dd.from_pandas(frame[columns], 3).astype({"word": "category"})
        ours, theirs = (unknown.drop_duplicates("key", split_out=16, shuffle_method=each) for each in (None, "tasks"))
        assert "cutdeck" in str(list(ours.optimize().dask))
        for one, other in zip(partitions_of(ours), partitions_of(theirs), strict=True):
            assert_frame_equal(one, other, check_index_type=False)
            assert one.attrs == other.attrs


def test_a_client_that_is_not_the_default_gets_no_shuffle_through_local_files():
    with loopback_client(workers=1, processes=False, default=False) as client:
        query = dd.from_pandas(orders(), 3).drop_duplicates("key")
        assert "cutdeck" not in str(list(query.optimize().dask))
        assert len(client.compute(query).result()) == orders().key.nunique()


def test_inputs_in_any_order_and_repeated_are_read_once_and_in_order(tmp_path):
    frame = orders(1000).astype({"word": "string[pyarrow]"}).assign(to=lambda frame: frame.key % 3)
    manager = cutdeck.Manager()
    reader = ChunkReader(3, range(3))
    for numbers in ([4, 0, 4, 2], [3, 2, 1, 0], [1, 4]):
        writer = ChunkWriter(manager, str(tmp_path), 3, "to", keep_column=True)
        chunks = [chunk for at in numbers for chunk in writer.add(frame[200 * at : 200 * at + 200], at, None)]
        for chunk in chunks + writer.flush():
            reader.add(chunk)
    for partition in range(3):
        ((part, _),) = reader.read(manager, partition, list)
        assert_frame_equal(part, frame[frame.to == partition], check_index_type=False)


def test_a_tls_cluster_opens_no_port_survives_a_killed_worker_and_cleans_up(tmp_path):
    certificate, key, go = tmp_path / "certificate.pem", tmp_path / "key.pem", tmp_path / "go"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", "-days", "2"]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{kind}": str(path) for role in roles for kind, path in (("cert", certificate), ("key", key))}
    security = Security(require_encryption=True, tls_ca_file=str(certificate), **files)
    left, right = orders(60_000), orders(30_000, seed=1)

    def ports():
        return sorted(each.laddr for each in psutil.Process().net_connections() if not each.raddr)

    def hold_the_last(part):
        while len(part) and part.row.iloc[-1] == len(left) - 1 and not go.exists():
            time.sleep(0.02)
        return part

    with loopback_client(threads=2, protocol="tls", security=security, local_directory=tmp_path / "workers") as client:
        listening = client.run(ports)
        held = dd.from_pandas(left, 8)
        joined = held.map_partitions(hold_the_last, meta=held._meta).merge(dd.from_pandas(right, 8), on="key").persist()
        eventually(lambda: len(list(tmp_path.glob("workers/**/shuffle-*/*"))) > 4)
        assert client.run(ports) == listening
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        go.touch()
        rows = ["row_x", "row_y"]
        expected = left.merge(right, on="key").sort_values(rows, ignore_index=True)
        assert_frame_equal(joined.compute().sort_values(rows, ignore_index=True), expected, check_dtype=False)
        assert "cutdeckhashjoin" in str(list(client.who_has()))
        del joined
        directories = client.run(lambda dask_worker: dask_worker.local_directory).values()
        eventually(lambda: not any(list(Path(each).glob("shuffle-*")) for each in directories))


def test_a_shuffle_that_restarts_before_its_old_barrier_has_ended(monkeypatch):
    inputs_done, stalled, resumed = CutdeckShuffleRun.inputs_done, [], []

    async def stall_the_first_run(run):
        stalled.append(run.run_id)
        while run.run_id == stalled[0] and not resumed:
            await asyncio.sleep(0.02)
        await inputs_done(run)

    monkeypatch.setattr(CutdeckShuffleRun, "inputs_done", stall_the_first_run)
    with loopback_client(threads=2, processes=False, silence_logs=50) as client:
        result = client.compute(dd.from_pandas(orders(), 6).shuffle("key"))
        eventually(lambda: len(stalled) == 2)
        (barrier,) = (task for key, task in list(client.cluster.scheduler.tasks.items()) if "barrier" in str(key))
        first_attempt, address = barrier.run_id, barrier.processing_on.address
        victim, survivor = sorted(client.cluster.workers.values(), key=lambda worker: worker.address == address)
        client.sync(victim.close)
        # Wait for the new barrier to reach the worker on which the old one ran.
        eventually(lambda: result.done() or getattr(survivor.state.tasks.get(barrier.key), "run_id", 0) > first_attempt)
        resumed.append(True)
        assert sorted(result.result().row) == list(range(600))


def test_a_failed_write_fails_the_shuffle_even_if_its_task_is_retried(monkeypatch):
    write, calls = cutdeck.FileWriter.write, []

    def fail_once(writer, *arguments):
        calls.append(None)
        if len(calls) == 3:
            raise cutdeck.IoError("No space left on device")
        write(writer, *arguments)

    monkeypatch.setattr(cutdeck.FileWriter, "write", fail_once)
    with loopback_client(workers=1, processes=False) as client, pytest.raises(RuntimeError) as caught:
        client.compute(dd.from_pandas(orders(), 6).shuffle("key"), retries=3).result()
    assert "No space left" in str(caught.value.__cause__)
