"""The probability of each of a form's answers, from its likelihood as the reply."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product, takewhile

import torch

from emobench_assets.llm.base import Reply
from emobench_assets.llm.local.drafts import Steps, Tokens
from emobench_assets.llm.local.hardware import in_float32
from emobench_assets.store.journal_entries import Mark

_UNLIKELY = 0.1


class AnswerTree:
    """The answers' tokens, with what they share held once. A node is the start of a reply."""

    def __init__(self, answers: Sequence[str], steps: Steps, stops: Collection[int]) -> None:
        self._answers = answers
        self._replies = [
            Reply(
                "".join(piece.text for piece in pieces), output_tokens=sum(len(p.tokens) for p in pieces) + 1
            )
            for pieces in product(*steps)
        ]
        spellings: list[Tokens] = [sum((piece.tokens for piece in pieces), ()) for pieces in product(*steps)]
        # Or "sad" could never be less likely than "sad and angry".
        needs_stop = any(longer[: len(short)] == short for short, longer in pairwise(sorted(spellings)))
        endings: list[Tokens] = [(stop,) for stop in stops] if needs_stop else [()]
        paths = [spelling + ending for spelling in spellings for ending in endings]

        columns = zip(*(path[:-1] for path in paths), strict=False)
        self.stem: Tokens = tuple(same[0] for same in takewhile(lambda c: len(set(c)) == 1, columns))
        """What all answers begin with. It changes no answer's share, and so is not scored."""
        starts = sorted({path[:end] for path in paths for end in range(len(path))})
        self.nodes = starts[len(self.stem) :]
        """Those whose next token is scored. The stem is the first, and each comes after its parent."""
        self.children: dict[Tokens, list[Tokens]] = {}
        for start in starts[1:]:
            self.children.setdefault(start[:-1], []).append(start)

        self._tokens = sorted({token for path in paths for token in path})
        self._rows = {node: row for row, node in enumerate(self.nodes)}
        column = {token: place for place, token in enumerate(self._tokens)}
        self._terms = torch.tensor(
            [
                (number, self._rows[path[:end]], column[path[end]])
                for number, path in enumerate(paths)
                for end in range(len(self.stem), len(path))
            ]
        )
        self._paths = len(paths)

    @cached_property
    def ancestors(self) -> torch.Tensor:
        """Whether a row's node begins with a column's."""
        found = torch.eye(len(self.nodes), dtype=torch.bool)
        for row, node in enumerate(self.nodes[1:], start=1):
            found[row] |= found[self._rows[node[:-1]]]
        return found

    def log_probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        """Those of the answers' tokens, under the whole vocabulary."""
        return in_float32(logits).log_softmax(-1)[..., self._tokens].cpu()

    def reply(self, scores: torch.Tensor) -> Reply:
        """The likeliest answer, given the `log_probabilities` at each node."""
        paths, rows, columns = self._terms.T
        sums = torch.zeros(self._paths, dtype=torch.float64).index_add(
            0, paths, scores[rows, columns].double()
        )
        shares = sums.softmax(0).view(len(self._answers), -1).sum(1)
        probabilities = dict(zip(self._answers, shares.tolist(), strict=True))
        sent: dict[str, bool] = {Mark.UNLIKELY_LABELS: True} if sums.exp().sum() < _UNLIKELY else {}
        return replace(self._replies[int(shares.argmax())], probabilities=probabilities, sent=sent)
