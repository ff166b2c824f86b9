"""What a run and its workers tell each other through Redis.

Celery carries the steps. It can tell a dead worker from a long step only by a fixed timeout, and does not
notice a dead caller at all. So each side renews a lease, a key that expires: the run while it wants a step
done, and the worker while it holds that step. A ticket is one attempt at one step, and its Celery task's id.
"""

from __future__ import annotations

import json
import os
import ssl
from collections.abc import Collection
from typing import Any, Literal, TypedDict

import redis
from celery import Celery

from emobench_assets.defs.cluster.addresses import CONNECT_SECONDS, broker_url, unreachable
from emobench_assets.settings import Cluster, load_settings
from emobench_assets.store.home import Home

TASK = "emobench.step"
LEASE_SECONDS = 10
_REPORT_SECONDS = 3600

Lease = Literal["wanted", "held", "served"]
"""A ticket is wanted and held; a queue is served."""


class Report(TypedDict, total=False):
    """How a step ended on a worker. With neither events nor an error, it is handed back unfinished."""

    events: list[str]
    error: str


def celery_app(url: str) -> Celery:
    # Celery prefers CELERY_BROKER_URL and its kin to its arguments, and reads them at each use.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery(broker=url, set_as_current=False)
    if url.lower().startswith("rediss:"):
        # Celery's default is to accept any certificate.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return app


class Broker:
    def __init__(self, cluster: Cluster) -> None:
        self.url = broker_url(cluster)
        try:
            self._redis: Any = redis.Redis.from_url(
                self.url, socket_timeout=CONNECT_SECONDS, socket_connect_timeout=CONNECT_SECONDS
            )
            self._redis.ping()
        except (redis.RedisError, ValueError, TypeError) as error:
            raise unreachable("Redis", cluster.broker_env, error) from None

    @classmethod
    def of(cls, home: Home) -> Broker:
        """Refuses an address that is unset or malformed, or at which Redis does not answer."""
        return cls(load_settings(home).cluster or Cluster())

    def renew(self, lease: Lease, names: Collection[str]) -> None:
        with self._redis.pipeline(transaction=False) as batch:
            for name in names:
                batch.set(_key(lease, name), 1, ex=LEASE_SECONDS)
            batch.execute()

    def release(self, lease: Lease, names: Collection[str]) -> None:
        if names:
            self._redis.delete(*(_key(lease, name) for name in names))

    def current(self, lease: Lease, names: Collection[str]) -> set[str]:
        """Those of `names` whose lease has not run out."""
        return set(self._values(lease, names))

    def waiting(self, queue: str) -> set[str]:
        """The tickets that no worker has taken yet."""
        return {json.loads(message)["headers"]["id"] for message in self._redis.lrange(queue, 0, -1)}

    def report(self, ticket: str, report: Report) -> None:
        self._redis.set(_key("report", ticket), json.dumps(report), ex=_REPORT_SECONDS)

    def reports(self, tickets: Collection[str]) -> dict[str, Report]:
        return {ticket: json.loads(text) for ticket, text in self._values("report", tickets).items()}

    def _values(self, kind: str, names: Collection[str]) -> dict[str, bytes]:
        values = self._redis.mget([_key(kind, name) for name in names]) if names else []
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _key(kind: str, name: str) -> str:
    return f"emobench:{kind}:{name}"
