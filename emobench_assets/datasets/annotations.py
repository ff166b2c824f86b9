"""A dataset's samples as the home keeps them, the transcripts in their prompts, and the `annotations` table."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import polars as pl

from emobench_assets.datasets.datasets import BENCHMARKS, EMOBENCH_M
from emobench_assets.datasets.schema import ANNOTATIONS
from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted
from emobench_assets.store.catalog import BeforeChange, Catalog, Origin, Source
from emobench_assets.store.digests import digest, file_digest
from emobench_assets.store.home import Home
from emobench_assets.store.stored_form import from_stored, stored_as, stored_if_set, to_stored
from emobench_assets.store.table import STARTER, STARTER_NOTE


@dataclass(frozen=True)
class StoredSample:
    sample_id: str = stored_as("sample_id")
    prompt: str = stored_as("prompt")
    clip: str = stored_as("clip")
    """Empty for a sample that is only text."""
    expected: str = stored_as("expected")
    path: str = stored_as("path")
    """Relative to the home where the clip lies inside it, so that the home can move."""
    clip_hash: str | None = stored_as("clip_hash", None)
    """Kept when the clip goes missing: the replies that were bought with it still stand."""
    clip_stat: str | None = stored_as("clip_stat", None)
    system: str | None = stored_if_set("system")
    text: str | None = stored_if_set("text")
    """The sample's words alone: those that the prompt was made from, or its transcript."""
    choices: list[list[str]] | None = stored_if_set("choices")
    """Its own, for each question."""
    group: str | None = stored_if_set("group")
    fields: dict[str, Any] | None = stored_if_set("fields")
    human_votes: dict[str, float] | None = stored_if_set("human_votes")
    """The share of people who chose each label."""

    def with_clip_hash(self, home: Home) -> Self:
        if not self.clip:
            return self
        path = home.root / self.path
        try:
            found = path.stat()
            stat = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
            if stat == self.clip_stat or not path.is_file():
                return self
            return replace(self, clip_hash=file_digest(path), clip_stat=stat)
        except OSError:
            return self


def sample_sources(catalog: Catalog) -> list[Source]:
    return [source for source in catalog.sources if source.benchmark in BENCHMARKS]


def source_of(catalog: Catalog, edition: str, dataset: str) -> Source | None:
    return next((s for s in sample_sources(catalog) if (s.edition, s.subject) == (edition, dataset)), None)


def samples_of(catalog: Catalog, edition: str, dataset: str) -> list[StoredSample]:
    source = source_of(catalog, edition, dataset)
    samples = [from_stored(StoredSample, fields) for fields in catalog.load(source)] if source else []
    # The first release kept no transcripts.
    is_lacking = source and source.benchmark == EMOBENCH_M and any(sample.text is None for sample in samples)
    return with_transcripts(samples, samples) if is_lacking else samples


def with_transcripts(samples: Sequence[StoredSample], earlier: Sequence[StoredSample]) -> list[StoredSample]:
    """Fill in each sample's transcript.

    A prompt that an `earlier` sample has keeps its own, as stored replies rest on it.
    """
    found = transcripts(sample.prompt for sample in (*earlier, *samples))
    found |= {sample.prompt: sample.text for sample in earlier if sample.text is not None}
    return [replace(sample, text=found[sample.prompt]) for sample in samples]


def located(
    samples: Iterable[StoredSample], earlier: Sequence[StoredSample], home: Home
) -> list[StoredSample]:
    """Hash each sample's clip.

    Where it is missing, as for an annotation file alone, take the `earlier` clip of that name.
    """
    known = {sample.clip: sample for sample in earlier if sample.clip_hash}
    hashed = (
        replace(s, path=home.relative(Path(s.path))).with_clip_hash(home) if s.clip else s for s in samples
    )
    return [
        replace(new, path=old.path, clip_hash=old.clip_hash, clip_stat=old.clip_stat)
        if new.clip_hash is None and (old := known.get(new.clip))
        else new
        for new in hashed
    ]


def appended(
    earlier: Sequence[StoredSample], samples: Sequence[StoredSample], place: str
) -> list[StoredSample]:
    by_id = {sample.sample_id: sample for sample in earlier}
    for new in samples:
        old = by_id.get(new.sample_id, new)
        if any(
            getattr(old, name) != getattr(new, name)
            for name in ("prompt", "text", "choices", "clip", "expected")
        ):
            raise InputError(
                f"{place} already has another sample with the id {quoted(new.sample_id)}. Give the new samples"
                " ids of their own, or leave --append out to replace the dataset."
            )
        by_id[new.sample_id] = new
    return list(by_id.values())


def add_samples(
    catalog: Catalog,
    benchmark: str,
    edition: str,
    found: Mapping[str, list[StoredSample]],
    origin: Origin,
    append: bool,
) -> list[Source]:
    """Add a benchmark's datasets, whose samples have no clips."""
    contents = {}
    for name, samples in found.items():
        if append and (source := catalog.to_append_to(benchmark, edition, name)):
            samples = appended(samples_of(catalog, source.edition, name), samples, f"{origin.origin}: {name}")
        contents[name] = list(map(to_stored, samples)), len(samples)
    return catalog.add(benchmark, edition, contents, origin, inherits=append)


def count_repeats(earlier: Sequence[StoredSample], samples: Sequence[StoredSample]) -> int:
    """How many of the samples have a new id, but the text, clip and choices of an earlier one."""

    def content(sample: StoredSample) -> tuple[str, str, str]:
        words = sample.text or ("" if sample.clip else sample.prompt)
        return words, sample.clip_hash or sample.clip, repr(sample.choices)

    ids, contents = {sample.sample_id for sample in earlier}, set(map(content, earlier))
    return sum(sample.sample_id not in ids and content(sample) in contents for sample in samples)


def notice_changed_clips(
    catalog: Catalog, edition: str, dataset: str, check: BeforeChange
) -> list[StoredSample]:
    """Hash again the clips that have appeared or changed since they were last seen."""
    source, before = source_of(catalog, edition, dataset), samples_of(catalog, edition, dataset)
    after = [sample.with_clip_hash(catalog.home) for sample in before]
    if source and after != before:
        has_other_clips = any(old.clip_hash != new.clip_hash for old, new in zip(before, after, strict=True))
        catalog.revise(source, [to_stored(sample) for sample in after], check if has_other_clips else None)
    return after


def list_annotations(catalog: Catalog, sources: Iterable[Source]) -> pl.DataFrame:
    return ANNOTATIONS.frame(
        {
            **{
                name: getattr(sample, name)
                for name in ("sample_id", "prompt", "clip", "expected", "clip_hash", "system", "text")
            },
            "dataset": source.subject,
            "edition": source.edition,
            "content_hash": digest(
                sample.prompt, sample.clip, sample.expected, sample.clip_hash, *filter(None, [sample.system])
            ),
            "fields": json.dumps(sample.fields or {}, ensure_ascii=False),
            "choices": sample.choices and json.dumps(sample.choices, ensure_ascii=False),
            "group_id": sample.group,
            "human_votes": sample.human_votes and json.dumps(sample.human_votes, ensure_ascii=False),
            "note": STARTER_NOTE if source.edition == STARTER else None,
        }
        for source in sources
        for sample in samples_of(catalog, source.edition, source.subject)
    )


_LEAD_IN = r"The (?:person|context sentences?|punchline sentence) in (?:the )?video (?:says|is|are):"
_QUESTION = r"Please watch the|Determine the emotion|Does this statement|Analyze the emotion"
_AS_PUBLISHED = re.compile(rf"(?:{_LEAD_IN}(.*))?(?:{_QUESTION})", re.DOTALL)
_NEARLY_ALL = 0.8
_OPENING = re.compile(r'.*(?:[:：]|[.!?]\s|[。\n])\s*["“]?', re.DOTALL)
_CLOSING = re.compile(r"\n|\s(?=[A-Z][a-z])|(?<=[.!?。！？])")


def transcripts(prompts: Iterable[str]) -> dict[str, str]:
    """The speaker's words in each EmoBench-M prompt. Templates put them in journal keys, so they are stored once found.

    Where the wording is not the paper's, the transcript is the part in which a dataset's prompts differ.
    """
    published = {prompt: _AS_PUBLISHED.match(prompt) for prompt in prompts}
    # One that opens with the question may still have a transcript after it.
    others = [prompt for prompt, found in published.items() if not (found and found[1] is not None)]
    return {
        prompt: re.sub(rf"\s*{_LEAD_IN}", "", found[1]).strip()
        for prompt, found in published.items()
        if found and found[1] is not None
    } | _differing(others)


def _shared_start(texts: list[str]) -> str:
    """The longest start that nearly all have."""
    texts = sorted(texts)
    ends = zip(texts, texts[math.ceil(_NEARLY_ALL * len(texts)) - 1 :], strict=False)
    shared = (takewhile(lambda pair: pair[0] == pair[1], zip(*two, strict=False)) for two in ends)
    return max(("".join(one for one, _ in pairs) for pairs in shared), key=len)


def _differing(prompts: list[str]) -> dict[str, str]:
    if len(prompts) < 2:
        return dict.fromkeys(prompts, "")
    found = _OPENING.match(_shared_start(prompts))
    opening = found[0] if found else ""
    shared_end = _shared_start([prompt.removeprefix(opening)[::-1] for prompt in prompts])[::-1]
    found = _CLOSING.search(shared_end)
    closing = shared_end[found.start() :] if found else ""
    quote = {'"': '"', "“": "”"}.get(opening[-1:], "")
    rests = {prompt: prompt.removeprefix(opening) for prompt in prompts}
    return {
        prompt: (rest[: rest.rindex(closing)] if closing in rest else rest).strip().removesuffix(quote)
        for prompt, rest in rests.items()
    }
