"""A real Dask cluster on 127.0.0.1. Use it with `from cluster import cluster`."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen]

    def client(self):
        """A client that is the default one inside a `with` block."""
        from distributed import Client

        return Client(self.address)


@contextmanager
def running_cluster(folder, n_workers=2):
    """A scheduler and single-threaded workers. Start one of your own for a test that kills a worker."""
    contact = folder / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--scheduler-file", contact, "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    # Workers unpickle functions from the test helpers.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    processes = []

    def start(*arguments):
        with (folder / f"process-{len(processes)}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *shared]
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment))

    try:
        start("scheduler", "--port", "0")
        for _ in range(n_workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        started = Cluster(_address(contact, processes[0]), processes[1:])
        with started.client() as client:
            client.wait_for_workers(n_workers, timeout=120)
        yield started
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _address(contact, scheduler):
    deadline = time.monotonic() + 120
    while scheduler.poll() is None and time.monotonic() < deadline:
        try:
            return json.loads(contact.read_text())["address"]
        except (FileNotFoundError, json.JSONDecodeError):
            time.sleep(0.05)
    raise RuntimeError(f"The scheduler did not start; see the logs in {contact.parent}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started
