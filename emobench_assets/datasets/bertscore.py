"""BERTScore F1 as EmoBench-M takes it: roberta-large's layer 17, with no idf and no rescaling."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emobench_assets.errors import EmobenchError, require_extra, require_name
from emobench_assets.files.writing import write_json
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.digests import digest, slug
from emobench_assets.store.home import Home

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

PRECISIONS = ("float32", "bfloat16", "float16")
MODULES = ("torch", "transformers", "bert_score")
MAX_TOKENS = 512

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 512, 8192
_PAIRS_AT_ONCE = 256


class BertScorer:
    """Loads its model on first use, once."""

    def __init__(
        self, model: str = "roberta-large", device: str = "auto", precision: str = "float32"
    ) -> None:
        require_name(precision, PRECISIONS, f'BERTScore has no precision "{precision}".')
        self.model, self.device, self.precision = model, device, precision
        self._tokenizer: Any = None
        self._encoder: Any = None

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """F1 for each prediction and its reference; 0 where either is empty."""
        stripped = [(prediction.strip(), reference.strip()) for prediction, reference in pairs]
        distinct = list(dict.fromkeys(pair for pair in stripped if all(pair)))
        tokens = self._tokenize({text for pair in distinct for text in pair}) if distinct else {}
        scores: dict[tuple[str, str], float] = {}
        for start in range(0, len(distinct), _PAIRS_AT_ONCE):
            some = distinct[start : start + _PAIRS_AT_ONCE]
            embedded = self._embed({text: tokens[text] for pair in some for text in pair})
            scores |= {pair: _f1(embedded[pair[0]], embedded[pair[1]]) for pair in some}
        return [scores.get(pair, 0.0) for pair in stripped]

    def close(self) -> None:
        """Let go of the weights."""
        if self._encoder is not None:
            from emobench_assets.llm.local.hardware import release_memory

            self._tokenizer = self._encoder = None
            release_memory()

    def _tokenize(self, texts: set[str]) -> dict[str, list[int]]:
        if self._encoder is None:
            require_extra("local", "BERTScore", *MODULES)
            self._tokenizer, self._encoder = _load(self.model, self.device, self.precision)
        tokens, cut = {}, 0
        for text in texts:
            # transformers 5 ignores add_prefix_space, and BERTScore is defined with the space.
            ids = self._tokenizer.encode(" " + text, truncation=True, max_length=MAX_TOKENS + 1)
            cut += len(ids) > MAX_TOKENS
            tokens[text] = ids[:-1][: MAX_TOKENS - 1] + ids[-1:]
        if cut:
            log.warning(
                "BERTScore cut %d of %d texts at its limit of %d tokens.", cut, len(texts), MAX_TOKENS
            )
        return tokens

    def _embed(self, tokens: dict[str, list[int]]) -> dict[str, Tensor]:
        from bert_score.utils import bert_encode, padding

        device = self._encoder.device
        embedded: dict[str, Tensor] = {}
        for texts in _batches(tokens, _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_TOKENS):
            ids, lengths, mask = padding([tokens[text] for text in texts], self._tokenizer.pad_token_id)
            states = bert_encode(self._encoder, ids.to(device), mask.to(device)).float().cpu()
            embedded |= {text: states[row, : lengths[row]] for row, text in enumerate(texts)}
        return embedded


def _batches(tokens: dict[str, list[int]], budget: int) -> Iterator[list[str]]:
    """Texts of nearly one length, so that little of a batch is padding."""
    texts = sorted(tokens, key=lambda text: (-len(tokens[text]), text))
    while texts:
        size = max(1, budget // len(tokens[texts[0]]))
        yield texts[:size]
        texts = texts[size:]


def _f1(prediction: Tensor, reference: Tensor) -> float:
    import torch
    from bert_score.utils import greedy_cos_idf

    def side(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mask, weights = torch.ones(2, 1, len(states))
        # The tokens that open and close a text can be matched, but are not scored themselves.
        weights[0, [0, -1]] = 0
        # bert-score normalises in place, and one text may be in several pairs.
        return states[None].clone(), mask, weights

    _, _, f1 = greedy_cos_idf(*side(reference), *side(prediction))
    return float(f1)


def _load(model: str, device: str, precision: str) -> tuple[Any, Any]:
    import torch
    from bert_score.utils import model2layers
    from transformers import AutoModel, AutoTokenizer

    from emobench_assets.llm.local.hardware import choose_device, choose_precision
    from emobench_assets.llm.local.loading import quiet_transformers

    target = choose_device(device)
    if target.type == "cpu" and precision not in ("float32", choose_precision("auto", target)):
        log.warning("BERTScore stays in float32: on this CPU, %s would only be slower.", precision)
        precision = "float32"
    # A model that bert-score has not tuned is used whole.
    layers = {"num_hidden_layers": model2layers[model]} if model in model2layers else {}
    dtype = getattr(torch, precision)

    def load(*, local_files_only: bool) -> tuple[Any, Any]:
        tokenizer = AutoTokenizer.from_pretrained(model, local_files_only=local_files_only)
        # Without its files, transformers makes a tokenizer that knows no word, and does not say so.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise OSError("its tokenizer's files are missing.")
        encoder = AutoModel.from_pretrained(
            model, local_files_only=local_files_only, dtype=dtype, use_kernels=False, **layers
        )
        return tokenizer, encoder

    # transformers would list each weight of the layers that are left out on purpose.
    with quiet_transformers():
        try:
            tokenizer, encoder = load(local_files_only=True)
        except (OSError, ValueError):
            log.info("Downloading %s for BERTScore.", model)
            try:
                tokenizer, encoder = load(local_files_only=False)
            except (OSError, ValueError) as error:
                cause = str(error).partition("\n")[0]
                raise EmobenchError(f'BERTScore cannot load "{model}": {cause}') from error
    encoder.pooler = None
    return tokenizer, encoder.to(target)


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
