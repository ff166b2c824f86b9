"""Small jobs for the cluster's executor. Workers import them by name; files in the home steer them."""

import os
import signal
import threading
import time

import dagster as dg

from emobench_assets.defs.cluster import QUEUE_TAG
from emobench_assets.defs.cluster.executor import cluster_executor
from emobench_assets.errors import InputError
from emobench_assets.store.home import Home

API, GPU = {QUEUE_TAG: "api"}, {QUEUE_TAG: "gpu"}


def place():
    return {"place": f"{os.getpid()} {threading.current_thread().name}"}


@dg.op(out=dg.DynamicOut())
def plan(context):
    for name in context.run_tags["names"].split():
        yield dg.DynamicOutput(name, name, metadata=place())


@dg.op(tags=API, out=dg.Out(is_required=False))
def ask(name):
    if name == "refused" and not (Home.open().root / "mended").exists():
        raise dg.Failure("The key was refused.")
    if name != "nothing":
        yield dg.Output(name, metadata=place())


@dg.op
def read(reply):
    return dg.Output(reply, metadata=place())


@dg.op
def total(replies):
    (Home.open().root / "total").write_text(" ".join(sorted(replies)))


@dg.op(tags=API)
def on_api():
    return dg.Output(None, metadata=place())


@dg.op(tags=GPU)
def load_model():
    return dg.Output(None, metadata=place())


@dg.op(tags=API)
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@dg.op(tags=API)
def wait_once():
    begun = Home.open().root / "begun"
    if not begun.exists():
        begun.touch()
        for _ in range(1200):
            time.sleep(0.1)


class Key(dg.ConfigurableResource):
    def setup_for_execution(self, context):
        if "TEST_KEY" not in os.environ:
            raise InputError("TEST_KEY is not set.")


@dg.op(tags=API)
def use_key(key: Key):
    return key is not None


def with_key():
    @dg.job(executor_def=cluster_executor, resource_defs={"key": Key()})
    def job():
        use_key()

    return job


def _job(compose):
    job = dg.job(executor_def=cluster_executor)(compose)
    return lambda: job


@_job
def branches():
    total(plan().map(ask).map(read).collect())


@_job
def one_step():
    on_api()


@_job
def on_gpu():
    for _ in range(3):
        load_model()


@_job
def deadly():
    die()
    on_api()


@_job
def endless_at_first():
    wait_once()
