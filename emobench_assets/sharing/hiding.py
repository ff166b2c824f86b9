"""Making results fit to publish, and undoing that in the home that merges them.

A pack holds no address or local path, and the data's own text only as hashes.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from emobench_assets.datasets.annotations import StoredSample, sample_sources, samples_of
from emobench_assets.datasets.datasets import EMOBENCH_M
from emobench_assets.datasets.predictions import match_samples
from emobench_assets.errors import InputError
from emobench_assets.questionnaires.materials import BENCHMARK, SITUATIONS_SUBJECT, Materials
from emobench_assets.questionnaires.situations import placebo_situations, read_situations
from emobench_assets.runs.same_model import is_local_path, public_id
from emobench_assets.sharing.bundle import Bundle
from emobench_assets.sharing.data_hashes import data_hash
from emobench_assets.sharing.keys import keyed_names, rekeyed
from emobench_assets.sharing.privacy import (
    PROMPTS,
    is_private,
    message_cleaner,
    private_settings,
    texts_in,
    with_texts,
)
from emobench_assets.store.catalog import Catalog, Source
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import Call, Entry, StoredImport, StoredPlan, of_kind
from emobench_assets.store.table import Row
from emobench_assets.workspace import Workspace, known_datasets

_MARK = re.compile(r"<<hash:([0-9a-f]{32})(?::(\d{1,9})-(\d{1,9}))?>>")
_MAY_HOLD_MARKS = (
    *("variant", "setup", "situations", "model_id", "called_model", "model_version", "sent", "copied_from"),
    *("error", "reason", "responses"),
)


class _DataText(NamedTuple):
    text: str
    source: Source


def _mark_of(*texts: str) -> str:
    return f"<<hash:{digest(*texts)}>>"


def _mark_of_part(text: str, start: int, end: int) -> str:
    return f"<<hash:{digest(text)}:{start}-{end}>>"


def _gold_mark(sample: StoredSample) -> str:
    """The hash of a gold answer. It includes the prompt, since the hash of a label alone would give it away."""
    return _mark_of(sample.sample_id, sample.prompt, sample.expected)


def _data_texts(catalog: Catalog) -> Iterator[_DataText]:
    for source in sample_sources(catalog):
        has_references = known_datasets(catalog.home)[source.subject].task.is_judged
        for sample in samples_of(catalog, source.edition, source.subject):
            texts = sample.prompt, sample.text, sample.expected if has_references else None
            yield from (_DataText(text, source) for text in texts if text)
    for source in catalog.of(BENCHMARK):
        materials = Materials.from_catalog(catalog, [source])
        yield from (_DataText(situation.text, source) for situation in materials.situations(source.edition))
        yield from (_DataText(text, source) for asked in materials.added.values() for text in asked.items)


def _with_fields(entry: Entry, change: Callable[[str], str], names: Iterable[str] = _MAY_HOLD_MARKS) -> Entry:
    """The entry with `change` applied to every text in these fields."""
    return replace(entry, **{n: with_texts(getattr(entry, n), change) for n in names if hasattr(entry, n)})


def restored(workspace: Workspace, results: Bundle, pack: Path) -> Bundle:
    """Put back the texts that a pack gives as hashes, from this home's data, settings and plans, and nearby files."""
    catalog = workspace.catalog
    known = {_mark_of(text): text for text in _texts_at_hand(workspace, results, pack)}
    for source in sample_sources(catalog):
        known |= {_gold_mark(s): s.expected for s in samples_of(catalog, source.edition, source.subject)}

    def found(mark: re.Match[str]) -> str:
        text = known[f"<<hash:{mark[1]}>>"]
        return text[int(mark[2]) : int(mark[3])] if mark[2] else text

    def change(text: str) -> str:
        return _MARK.sub(found, text)

    def restore(place: JournalFolder, entry: Entry) -> Entry:
        try:
            if isinstance(entry, StoredImport) and entry.results:
                return replace(
                    entry, results=[r | {"expected": change(r["expected"])} for r in entry.results]
                )
            return _with_fields(entry, change)
        except KeyError:
            raise _unknown(place, entry, known, pack) from None

    return results.changed(lambda place, entries: [restore(place, entry) for entry in entries])


def _texts_at_hand(workspace: Workspace, results: Bundle, pack: Path) -> Iterator[str]:
    yield from (found.text for found in _data_texts(workspace.catalog))
    yield from (found.text for found in placebo_situations())
    yield from texts_in([spec.model_dump(mode="json") for spec in workspace.settings.all_entries])
    for place in results.lines:
        for plan in of_kind((line.entry for line in workspace.journal.lines(place)), StoredPlan):
            yield from texts_in([plan.setup, plan.situations])
    for name in {_file_of(plan) for plan in results.plans if plan.situations}:
        for path in (folder / name for folder in (pack.parent, Path())):
            with suppress(InputError, OSError, ValueError):
                yield from (found.text for found in (read_situations(path) if path.is_file() else ()))


def _file_of(plan: StoredPlan) -> str:
    return re.split(r"[/\\:]", plan.situation_source or "")[-1]


def _unknown(place: JournalFolder, entry: Entry, known: dict[str, str], pack: Path) -> InputError:
    where = f"{pack}: {place.model}, round {place.round}, {place.subject}"
    if not isinstance(entry, StoredPlan):
        return InputError(f"{where} quotes data that this home lacks. Add it with `emobench data add`.")

    def lacks(value: Any) -> bool:
        return any(f"<<hash:{mark[1]}>>" not in known for mark in _MARK.finditer(" ".join(texts_in(value))))

    if lacks(entry.situations):
        return InputError(
            f'{where} was asked about the situations in a file named "{_file_of(entry)}", and the pack has only their'
            " hashes. Get that file from the pack's maker, put it beside the pack, and merge again."
        )
    names = [name for name, value in entry.setup.items() if lacks(value)]
    if "induce" in names:
        return InputError(
            f"{where} was asked after situations that this home lacks, and the pack has only their hashes. Add them"
            " with `emobench data add emotionbench`, and merge again."
        )
    return InputError(
        f"{where}: the {entry.role}'s setting {' and '.join(names) or 'model_id'} holds an address or a path, and the"
        " pack has only its hash. Give an entry of emobench.yaml the same value, and merge again."
    )


_SHORTEST_QUOTE = 12
_LONGEST_COMPARED = 3000


def publishable(workspace: Workspace, results: Bundle) -> tuple[Bundle, list[str]]:
    """The results with private texts replaced by hashes, and a warning for each kind of text that had to stay."""
    for name in filter(is_local_path, results.models):
        raise InputError(
            f"{name} is a path on this machine, which a pack may not hold. Give the model a name first, with"
            f" `emobench rename {shlex.quote(name)} NAME`."
        )
    hider = _Hider(workspace, results)
    hidden = results.changed(hider.hide)
    further = hider.quoted - {(data.edition, data.subject) for data in results.data}
    quoted = filter(None, (data_hash(workspace.catalog, *name) for name in further))
    return replace(hidden, data=sorted({*results.data, *quoted})), hider.warnings()


class _Hider:
    def __init__(self, workspace: Workspace, results: Bundle) -> None:
        self._catalog = catalog = workspace.catalog
        self.quoted: set[tuple[str, str]] = set()
        """The editions and subjects in which the hidden texts can be found."""
        self._left = Counter[str]()
        needed = {(known.edition, known.subject) for known in results.data}
        # Of two sources with one text, that which the pack needs anyway comes last, and wins.
        texts = sorted(
            _data_texts(catalog), key=lambda known: (known.source.edition, known.source.subject) in needed
        )
        self._by_text = {known.text: known for known in texts}
        self._long = sorted((t for t in self._by_text if len(t) >= _SHORTEST_QUOTE), key=len, reverse=True)
        self._without_quotes = cache(self._hide_quotes)
        self._private = private_settings(plan.setup for plan in results.plans)
        calls = (line.entry for place in results.lines for line in workspace.journal.lines(place))
        self._cleaned = message_cleaner({call.address for call in calls if isinstance(call, Call)})

    def warnings(self) -> list[str]:
        left = [
            f"{count:,} gold answers or situations of the files imported for {subject} stay in the pack: "
            "they are in none of this home's data, so nothing could restore them. To keep them out, add that data"
            " and pack again."
            for subject, count in (+self._left).items()
        ]
        if self._private:
            left.append(
                f"These settings are given only as hashes, so a home that merges the pack needs them in its"
                f" emobench.yaml: {', '.join(self._private)}."
            )
        return left

    def hide(self, place: JournalFolder, entries: list[Entry]) -> list[Entry]:
        paths = [role for role, name in keyed_names(place, entries).items() if is_local_path(name)]
        entries = rekeyed(self._catalog, place, entries, dict.fromkeys(paths, place.model))
        return [self._import(place, e) if isinstance(e, StoredImport) else self._of_run(e) for e in entries]

    def _of_run(self, entry: Entry) -> Entry:
        entry = _with_fields(entry, self._hide_settings)
        entry = _with_fields(entry, public_id, ("model_id", "called_model", "model_version", "item"))
        entry = _with_fields(entry, self._message, ("error", "reason"))
        entry = _with_fields(entry, lambda text: self._message(text) if is_private(text) else text, ["sent"])
        if not isinstance(entry, StoredPlan):
            return entry
        prompts = {n: with_texts(entry.setup[n], self._without_quotes) for n in PROMPTS if n in entry.setup}
        if mood := entry.setup.get("induce"):
            prompts["induce"] = mood | {"situations": list(map(self._situation, mood["situations"]))}
        source = entry.situation_source
        if source and not re.fullmatch(r"([0-9a-f]{8}/)?[^/\\]+", source):
            source = f"{digest(source)[:8]}/{_as_path(source).name}"
        return replace(
            entry,
            setup=entry.setup | prompts,
            situation_source=source,
            situations=entry.situations
            and [situation | {"text": _mark_of(situation["text"])} for situation in entry.situations],
        )

    def _situation(self, text: str) -> str:
        return self._mark(self._by_text[text]) if text in self._by_text else _mark_of(text)

    def _hide_settings(self, text: str) -> str:
        for private in self._private:
            text = text.replace(private, _mark_of(private))
        return text

    def _message(self, text: str) -> str:
        return self._cleaned(self._without_quotes(text))

    def _hide_quotes(self, text: str) -> str:
        for quote in self._long:
            if quote in text:
                text = text.replace(quote, self._mark(self._by_text[quote]))
        return text

    def _mark(self, found: _DataText) -> str:
        self.quoted.add((found.source.edition, found.source.subject))
        return _mark_of(found.text)

    def _import(self, place: JournalFolder, entry: StoredImport) -> StoredImport:
        if entry.results is not None:
            return replace(entry, results=self._results(place, entry.edition, entry.results))
        return replace(
            entry,
            responses=[
                group
                | {
                    "situation": (was := group["situation"])
                    and was | {"text": self._text(place, was["text"])}
                }
                for group in entry.responses or ()
            ],
        )

    def _text(self, place: JournalFolder, text: str) -> str:
        """An imported copy may differ from the data by a space or a word. What the two share is hidden."""
        if found := self._by_text.get(text):
            return self._mark(found)
        words = set(text.split())
        candidates = (
            t for t in self._by_text.values() if t.source.subject in (place.subject, SITUATIONS_SUBJECT)
        )
        near = max(
            candidates,
            key=lambda t: len(words & set(t.text.split())) / len({*words, *t.text.split()}),
            default=None,
        )
        hidden, left = text, len(text)
        if near:
            matcher = SequenceMatcher(
                None, text[:_LONGEST_COMPARED], near.text[:_LONGEST_COMPARED], autojunk=False
            )
            for here, there, size in reversed(matcher.get_matching_blocks()):
                if size >= _SHORTEST_QUOTE:
                    self.quoted.add((near.source.edition, near.source.subject))
                    hidden = (
                        hidden[:here] + _mark_of_part(near.text, there, there + size) + hidden[here + size :]
                    )
                    left -= size
        self._left[place.subject] += left > len(text) / 2
        return hidden

    def _results(self, place: JournalFolder, edition: str, results: Sequence[Row]) -> list[Row]:
        dataset = known_datasets(self._catalog.home)[place.subject]
        golds, clips = dict[int, str](), dict[int, str]()
        sources = [source for source in sample_sources(self._catalog) if source.subject == place.subject]
        for source in sorted(sources, key=lambda source: source.edition != edition):
            samples = {
                record.sample_id: record
                for record in samples_of(self._catalog, source.edition, source.subject)
            }
            matches = match_samples(
                results, list(map(vars, samples.values())), dataset.benchmark != EMOBENCH_M
            )
            for number, match in ((n, match) for n, match in enumerate(matches) if match):
                clips.setdefault(number, match["clip"])
                if number not in golds and match["expected"] == results[number]["expected"]:
                    golds[number] = _gold_mark(samples[match["sample_id"]])
                    self.quoted.add((source.edition, source.subject))
        for number, gold in ((n, record["expected"]) for n, record in enumerate(results) if n not in golds):
            self._left[place.subject] += not dataset.task.is_judged
            golds[number] = self._text(place, gold) if dataset.task.is_judged else gold
        public = _public_clips([result["clip"] for result in results], clips)
        return [result | {"clip": public[n], "expected": golds[n]} for n, result in enumerate(results)]


def _public_clips(clips: Sequence[str], of_samples: Mapping[int, str]) -> list[str]:
    """A clip's local path becomes its sample's, or else loses the folders that all such paths share."""
    levels = zip(*(_as_path(clip).parent.parts for clip in clips if is_local_path(clip)), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    known = {number: clip for number, clip in of_samples.items() if not is_local_path(clip)}
    return [
        known.get(number) or "/".join(_as_path(clip).parts[max(shared, 1) :]) if is_local_path(clip) else clip
        for number, clip in enumerate(clips)
    ]


def _as_path(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))
