"""BERTScore with a memory, so that making the tables again loads no model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from emobench_assets.errors import EmobenchError, require_extra
from emobench_assets.files.writing import write_json
from emobench_assets.samples.bertscore import MODULES, BertScorer
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.digests import digest, slug
from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


class RememberedBertScore:
    """Loads the model at the first pair that it has not seen, and only once. Other code has another memory."""

    def __init__(self, home: Home, scorer: BertScorer, is_enabled: bool, code_version: str) -> None:
        made_by = slug(f"{scorer.model} {scorer.precision} {code_version}")
        self._folder = home.root / "cache" / "bertscore" / made_by
        self._scorer, self._usable = scorer, is_enabled

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float] | None:
        """None where BERTScore is turned off or cannot be had; the other metrics go on without it."""
        if not self._usable:
            return None
        paths = {pair: self._folder / f"{digest(pair)}.json" for pair in pairs}
        known = {pair: stored_score(path) for pair, path in paths.items()}
        new = [pair for pair, score in known.items() if score is None]
        if new:
            try:
                require_extra("local", "BERTScore", *MODULES)
                log.info("Computing BERTScore for %d explanations.", len(new))
                scores = self._scorer.score(new)
            except EmobenchError as error:
                log.warning("avg_bert is left out. %s\nWhen that is mended, run `emobench rebuild`.", error)
                self._usable = False
                return None
            for pair, score in zip(new, scores, strict=True):
                write_json(paths[pair], score)
                known[pair] = score
        return [known[pair] for pair in pairs]


def stored_score(path: Path) -> Any:
    advice = "It may be deleted, and is computed again when it is needed."
    return read_replaceable(path, lambda value: isinstance(value, int | float), advice)
