"""Kills a worker at a random point of a join, again and again. Usage: KILLS, in a network namespace of its own.

Each worker has its own network namespace, and a file system for its directory that no other process can see.
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter

import cutdeck
import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster, futures_of
from frames import orders

SCHEDULER, WORKERS, PARTITIONS = "10.78.0.1", 3, 24


def run(line):
    subprocess.run(line.split(), check=True)


def start_worker(number, scheduler, directory):
    address = f"10.78.0.{number}"
    script = f"""
        mount -t tmpfs private {directory} && echo && read _
        ip address add {address}/24 dev eth0 && ip link set eth0 up && ip link set lo up
        exec {sys.executable} -m distributed.cli.dask_worker {scheduler} --host {address} --nthreads 1 --no-nanny \
            --no-dashboard --dashboard-address {address}:0 --local-directory {directory} 2>/dev/null"""
    pipe = subprocess.PIPE
    worker = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-ec", script], stdin=pipe, stdout=pipe)
    worker.stdout.readline()
    run(f"ip link add to{number} type veth peer name eth0 netns {worker.pid}")
    run(f"ip link set to{number} master switch up")
    worker.stdin.write(b"\n")
    worker.stdin.close()
    return worker


def digest(frame):
    """Depends on the order of each key's rows too."""
    ranked = frame[["key", "row_x", "row_y", "value_x", "value_y"]].assign(rank=frame.groupby("key").cumcount())
    return pd.Series([pd.util.hash_pandas_object(ranked, index=False).sum()], dtype="uint64")


def main(kills):
    for line in ("link add switch type bridge", f"address add {SCHEDULER}/24 dev switch", "link set switch up"):
        run(f"ip {line}")
    chance, numbers, workers, phases = random.Random(1), itertools.count(2), [], Counter()
    left, right = orders(240_000), orders(120_000, seed=1)
    expected = digest(left.merge(right, on="key")).sum()
    settings = {"host": SCHEDULER, "dashboard_address": None, "silence_logs": 50}
    settings["scheduler_kwargs"] = {"allowed_failures": kills}
    cutdeck.dask.enable()
    with tempfile.TemporaryDirectory() as directory, LocalCluster(n_workers=0, **settings) as cluster:
        client, tasks = Client(cluster), cluster.scheduler.tasks
        try:
            for round in range(kills):
                while len(workers) < WORKERS:
                    workers.append(start_worker(next(numbers), cluster.scheduler_address, directory))
                client.wait_for_workers(WORKERS)
                joined = dd.from_pandas(left.assign(round=round), PARTITIONS)
                joined = joined.merge(dd.from_pandas(right, PARTITIONS), on="key")
                digests = joined.map_partitions(digest, meta=(None, "uint64")).persist()
                # Two sides of transfers, and then the joins.
                point = chance.randrange(1, 3 * PARTITIONS)
                while (done := finished(tasks)) < point and not all(each.done() for each in futures_of(digests)):
                    time.sleep(0.002)
                victim = workers.pop(chance.randrange(WORKERS))
                victim.kill(), victim.wait()
                phases["transfer" if done < 2 * PARTITIONS else "read"] += 1
                assert digests.compute().sum() == expected, f"round {round}"
                assert any("cutdeckhashjoin" in str(key) for key in list(tasks))
                del digests
                while tasks:
                    time.sleep(0.01)
        finally:
            client.close()
            for worker in workers:
                worker.kill(), worker.wait()
    print(f"{kills} joins were right after a kill: {dict(phases)}")


def finished(tasks):
    ours = (task for task in list(tasks.values()) if "transfer" in str(task.key) or "hashjoin" in str(task.key))
    return sum(task.nbytes >= 0 for task in ours)


if __name__ == "__main__":
    main(int(sys.argv[1]))
