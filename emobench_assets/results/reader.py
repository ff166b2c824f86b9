"""The one reader of the snapshot's results."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import duckdb
import polars as pl

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.results.choice import Distinctions, score_metrics
from emobench_assets.results.pairs import PAIRED_COLUMNS, Replies, split_replies
from emobench_assets.results.records import Evaluation, EvaluationId, Metric, R, by_id
from emobench_assets.store import snapshot
from emobench_assets.store.home import Home
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.study.caveats import Caveat
from emobench_assets.workspace import known_datasets

_SUBJECT_COLUMNS = {
    **dict.fromkeys(
        ("responses", "scores", "comparisons", "reliability", "order_effects", "verdicts"), "questionnaire"
    ),
    **dict.fromkeys(("evaluations", "caveats", "drift", "usage"), "subject"),
}
"""In the other tables it is `dataset`."""

T = TypeVar("T")


@lru_cache(maxsize=1)
def _memory(snapshot_identity: str) -> Callable[[Hashable], list[Any]]:
    """For each of the last keys, a list to keep one value in."""
    return lru_cache(maxsize=64)(lambda key: [])


class Results:
    """One state of the snapshot: a run that ends meanwhile changes nothing that is read here."""

    def __init__(self, home: Home, datasets: Datasets, db: duckdb.DuckDBPyConnection, identity: str) -> None:
        self.home, self.datasets, self.db, self._identity = home, datasets, db, identity
        self._last_replies: tuple[set[EvaluationId], dict[EvaluationId, Replies]] = set(), {}

    @classmethod
    @contextmanager
    def open(cls, home: Home) -> Iterator[Self]:
        # Taken first: if the snapshot is replaced meanwhile, what is remembered under this is never asked for again.
        identity = f"{home.snapshot} {home.snapshot_identity()}"
        with snapshot.connect(home) as db:
            yield cls(home, known_datasets(home), db, identity)

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        """What `work` gives, kept for later readers of the same snapshot, such as the viewer's next page."""
        kept = _memory(self._identity)(key)
        if not kept:
            kept.append(work())
        found: T = kept[0]
        return found

    @cached_property
    def evaluations(self) -> dict[EvaluationId, Evaluation]:
        """All of them, in the order in which their rounds began."""

        def read() -> dict[EvaluationId, Evaluation]:
            found = sorted(self.read(Evaluation), key=lambda each: (each.round_started_at, each.id))
            return {evaluation.id: evaluation for evaluation in found}

        return self.remembered("evaluations", read)

    @cached_property
    def distinctions(self) -> Distinctions:
        """Across the whole home."""
        return self.remembered("distinctions", lambda: Distinctions(self.evaluations, self.datasets))

    @cached_property
    def judge(self) -> str | None:
        """The judge that was set when the tables were made. `metrics` rests on no other."""
        judge: str | None = self.query("SELECT min(judge) FROM metrics").item()
        return judge

    @cached_property
    def caveats(self) -> dict[EvaluationId, list[Caveat]]:
        """Of the evaluations that have any."""
        found: dict[EvaluationId, list[Caveat]] = {}
        for row in self.query("FROM caveats ORDER BY rowid").iter_rows(named=True):
            found.setdefault(EvaluationId.of(row), []).append(Caveat(row["kind"], row["text"], row["n"]))
        return found

    def read(
        self, kind: type[R], ids: Collection[EvaluationId] | None = None, where: str = "true"
    ) -> list[R]:
        """The table's records that meet a condition in SQL, in its own order: all, or those of these evaluations."""
        if ids is None:
            rows = self.query(f"FROM {kind.TABLE} WHERE {where}")
        else:
            rows = self.query_rows(kind.TABLE, list(ids), f"FROM chosen WHERE {where} ORDER BY position")
        return list(map(kind.of, rows.iter_rows(named=True)))

    @cached_property
    def metric_names(self) -> list[str]:
        """Those by which some evaluation can be ranked."""
        found = self.query("SELECT DISTINCT metric FROM metrics WHERE value NOTNULL ORDER BY ALL")["metric"]
        return [name for name in found if not name.endswith("coverage")]

    def scores(self, ids: Collection[EvaluationId], metric: str | None = None) -> dict[EvaluationId, Metric]:
        """The score of each of these evaluations that is on a dataset and has one: by `metric`, if it has that."""
        names = {subject: score_metrics(dataset, metric) for subject, dataset in self.datasets.items()}
        wanted = ", ".join({snapshot.literal(name) for each in names.values() for name in each})
        metrics = self.read(Metric, ids, f"value IS NOT NULL AND metric IN ({wanted})")
        eligible = by_id(row for row in metrics if row.metric in names.get(row.id.subject, ()))
        return {
            id_: min(rows, key=lambda row: names[id_.subject].index(row.metric))
            for id_, rows in eligible.items()
        }

    def replies(self, ids: Collection[EvaluationId]) -> dict[EvaluationId, Replies]:
        """What a paired test needs of these evaluations, with every judge's scores."""
        wanted, (held, found) = set(ids), self._last_replies
        if wanted and not wanted <= held:
            predictions = self.rows("predictions", ids, ", ".join([*RESULT_KEYS, "dataset", *PAIRED_COLUMNS]))
            judgments, scores = self.rows("judgments", ids), self.rows("scores", ids)
            found = split_replies(predictions, judgments) | split_replies(scores.clear(), scores)
            self._last_replies = wanted, found
        return {id_: replies for id_, replies in found.items() if id_ in wanted}

    def rows(
        self, table: str, ids: Collection[EvaluationId], columns: str = "* EXCLUDE (side, position)"
    ) -> pl.DataFrame:
        """The table's rows of these evaluations, in its own order."""
        return self.query_rows(table, list(ids), f"SELECT {columns} FROM chosen ORDER BY position")

    def query_rows(self, table: str, ids: Sequence[EvaluationId], sql: str, *params: object) -> pl.DataFrame:
        """`sql` reads `chosen`: the table's rows of these evaluations, with their index in `ids` as `side`."""
        keys = [*RESULT_KEYS, _SUBJECT_COLUMNS.get(table, "dataset")]
        wanted = ", ".join(f"unnest(?::VARCHAR[]) AS {key}" for key in keys)
        # The plain conditions, unlike the join, let DuckDB pass over most other rows unread.
        chosen = f"""
            SELECT {table}.*, side, {table}.rowid AS position
            FROM {table} JOIN (SELECT {wanted}, unnest(range({len(ids)})) AS side) USING ({", ".join(keys)})
            WHERE model BETWEEN ? AND ? AND {keys[-1]} BETWEEN ? AND ?"""
        columns = [[id_[index] for id_ in ids] for index in range(len(keys))]
        ends = (end(columns[index], default="") for index in (0, -1) for end in (min, max))
        return self.query(f"WITH chosen AS NOT MATERIALIZED ({chosen}) {sql}", *columns, *ends, *params)

    def query(self, sql: str, *params: object) -> pl.DataFrame:
        return pl.DataFrame(self.db.sql(sql, params=list(params) or None))
