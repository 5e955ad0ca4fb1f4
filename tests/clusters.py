"""Dask workers in processes of their own, on the loopback address."""

import logging
import os
import signal
import time

import dask
from distributed import Client, LocalCluster


def start(n_workers=2, threads_per_worker=1):
    # Or a worker that is down again 15 s after it was first killed would be given up for good.
    dask.config.set({"distributed.deploy.lost-worker-timeout": "1 hour"})
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    return cluster, Client(cluster, set_as_default=False)


def kill_one(client):
    """SIGKILL the worker with the most rows. Its nanny starts another."""
    client.wait_for_workers(2, timeout=60)
    held = client.has_what()
    address = max(held, key=lambda worker: len(held[worker]))
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def eventually(holds, seconds=10):
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()
