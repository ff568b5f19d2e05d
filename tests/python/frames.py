"""What the tests of Dask share: frames, and clusters that listen on loopback only."""

from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd


@contextmanager
def loopback_client(workers=2, threads=1, default=True, **settings):
    from distributed import Client, LocalCluster  # one of the tested environments has none

    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": 40, **settings}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=workers, threads_per_worker=threads, **settings)
    with cluster, Client(cluster, set_as_default=default) as client:
        yield client


def orders(rows=600, seed=0):
    random = np.random.default_rng(seed)
    columns = {"key": random.integers(0, rows // 6, rows), "value": random.random(rows), "row": np.arange(rows)}
    return pd.DataFrame(columns).assign(word=lambda frame: "word " + (frame.row % 7).astype(str))


def partitions_of(collection, **settings):
    return dask.compute(*collection.to_delayed(), **settings)
