"""A sample's prediction from several votes, and the `votes` table."""

import json
from collections import Counter
from collections.abc import Sequence

import polars as pl

from emobench_assets.llm.status import OK, OUR_FAILURES
from emobench_assets.samples.schema import VOTES
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import PLANNED

_OF_SAMPLE = (*RESULT_KEYS, "dataset", "sample_id")
_OF_VOTE = [name for name in VOTES.names if name not in _OF_SAMPLE]


def majority(votes: Sequence[Row]) -> Row:
    """The row of the earliest vote for the commonest label. While one has failed, the sample is not scored."""
    counts = Counter(vote["predicted"] for vote in votes if vote["status"] == OK)
    failed = [vote for vote in votes if vote["status"] in OUR_FAILURES]
    chosen = failed[0] if failed else max(votes, key=lambda vote: counts[vote["predicted"]])
    rows = [{name: vote.get(name) for name in _OF_VOTE} | {"vote": n} for n, vote in enumerate(votes)]
    return chosen | {
        "votes": json.dumps(rows),
        "reply_ids": [key for vote in votes for key in vote.get("reply_ids") or [None]],
        "for_reader": [text for vote in votes for text in vote.get("for_reader") or ()] or None,
        "reader_failed": any(vote.get("reader_failed") for vote in votes) or None,
    }


def compute_votes(predictions: pl.DataFrame) -> pl.DataFrame:
    voted = predictions.drop_nulls("votes").select(*_OF_SAMPLE, "votes")
    return VOTES.frame(
        dict(zip(_OF_SAMPLE, keys, strict=True)) | vote
        for *keys, votes in voted.iter_rows()
        for vote in json.loads(votes)
    )


def every_reply(predictions: pl.DataFrame) -> pl.DataFrame:
    """A row for each reply behind these predictions, outvoted ones too, with the columns that caveats need."""
    of_variant = *(column.name for column in PLANNED), "model_id"
    columns = (*RESULT_KEYS, "dataset", *of_variant, "status", "model_version", "sent", "read_by")
    single = predictions.filter(pl.col("votes").is_null())
    votes = compute_votes(predictions).join(predictions.select(*_OF_SAMPLE, *of_variant), on=_OF_SAMPLE)
    return pl.concat([single.select(columns), votes.select(columns)])
