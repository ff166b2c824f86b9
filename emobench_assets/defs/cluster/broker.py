"""What a run and the workers tell each other through Redis, beside Celery's messages.

Celery can tell a dead worker from a long step only by a fixed timeout, and does not notice a dead caller at
all. So each side renews a key that expires: the run for as long as it wants a step done, and the worker for
as long as it holds that step.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

import redis

from emobench_assets.defs.cluster.addresses import CONNECT_SECONDS, broker_url, unreachable
from emobench_assets.settings import Cluster, load_settings
from emobench_assets.store.home import Home

TASK = "emobench.step"
LEASE_SECONDS = 10
_REPORT_SECONDS = 3600


@dataclass(frozen=True)
class Report:
    """How a step ended on a worker. With neither events nor an error, it is handed back unfinished."""

    events: list[str] = field(default_factory=list)
    error: str | None = None


class Broker:
    """A ticket is the id of one Celery task: one attempt at one step."""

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
        return cls(load_settings(home).cluster or Cluster())

    def renew(self, lease: str, names: Collection[str]) -> None:
        """`lease` is "wanted" or "held" for tickets, and "served" for queues."""
        with self._redis.pipeline(transaction=False) as batch:
            for name in names:
                batch.set(_key(lease, name), 1, ex=LEASE_SECONDS)
            batch.execute()

    def release(self, lease: str, names: Collection[str]) -> None:
        if names:
            self._redis.delete(*(_key(lease, name) for name in names))

    def current(self, lease: str, names: Collection[str]) -> set[str]:
        """Those of `names` whose lease has not run out."""
        return set(self._values(lease, names))

    def waiting(self, queue: str) -> set[str]:
        """The tickets that no worker has taken yet."""
        return {json.loads(message)["headers"]["id"] for message in self._redis.lrange(queue, 0, -1)}

    def report(self, ticket: str, report: Report) -> None:
        self._redis.set(_key("report", ticket), json.dumps(asdict(report)), ex=_REPORT_SECONDS)

    def reports(self, tickets: Collection[str]) -> dict[str, Report]:
        return {
            ticket: Report(**json.loads(text)) for ticket, text in self._values("report", tickets).items()
        }

    def _values(self, kind: str, names: Collection[str]) -> dict[str, bytes]:
        values = self._redis.mget([_key(kind, name) for name in names]) if names else []
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _key(kind: str, name: str) -> str:
    return f"emobench:{kind}:{name}"
