"""Bringing a table of the user's own into the home. Everything is read and checked before anything changes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from emobench_assets.datasets.annotations import StoredSample, appended, located, samples_of
from emobench_assets.datasets.datasets import OWN
from emobench_assets.datasets.gold import LabelList, as_known_ids, gold_key, is_code, is_number, whole_id
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.score_tables import slice_value
from emobench_assets.datasets.tasks import USER_TASKS
from emobench_assets.datasets.tasks.base import UserTask
from emobench_assets.datasets.user.definitions import Definition, definition_of
from emobench_assets.datasets.user.human_votes import read_votes
from emobench_assets.datasets.user.labels import GivenLabels, GoldColumn, read_labels
from emobench_assets.datasets.user.reading import Columns, Table, read_samples, read_table
from emobench_assets.errors import InputError, flag_of
from emobench_assets.files.display import listed
from emobench_assets.files.grid import field_name
from emobench_assets.files.limits import LimitError
from emobench_assets.files.text import quoted, well_formed
from emobench_assets.llm.spec import MODALITIES, Modality
from emobench_assets.media.parts import is_sound_file
from emobench_assets.store.catalog import Catalog, Origin, Source
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredReply, of_kind
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import CUSTOM

MAX_LISTED_CHARACTERS = 500_000_000
MAX_SLICE_VALUES = 10_000

log = logging.getLogger(__name__)


def add_dataset(
    catalog: Catalog,
    name: str,
    data: Path | Table,
    columns: Columns,
    question: str | None = None,
    append: bool = False,
    labels: GivenLabels | None = None,
    **flags: bool | Sequence[str] | None,
) -> Source:
    """`flags` are those of the other kinds of task, such as `free_text`."""
    chosen = _chosen_kind({"labels": labels is not None, "choices": columns.choices, **flags})
    given = flags.get(chosen.flag)
    kind, values = chosen.kind, list(given) if isinstance(given, Sequence) else None
    task = chosen.defined((), values or ())
    table = data if isinstance(data, Table) else read_table(data, columns)
    source, earlier = catalog.find(OWN, CUSTOM, name), samples_of(catalog, CUSTOM, name)
    known = definition_of(source) if source else None
    before = known if append else None
    if before and (before.kind != kind or chosen.defined((), before.values or ()) != task):
        had, has = " ".join([before.kind, *(before.values or ())]), " ".join([kind, *(values or ())])
        raise InputError(
            f"{name} is answered with {had}, and these samples with {has}. Add them under another --name."
        )
    if before:
        columns = replace(columns, group=columns.group or before.group)
    # In another batch of samples, a clip's name may be another clip's.
    samples = located(read_samples(table, columns, task), [] if append else earlier, catalog.home)
    kept = earlier if before else []
    question, slices = question and well_formed(question).strip(), [name.strip() for name in columns.slice]
    declared = None
    if columns.votes and not task.has_confusion:
        raise InputError(
            f"--human-votes is for samples with one label each, and not for {kind}. Leave it out."
        )
    if task.has_one_label_set:
        if labels is None and task.has_one_label:
            _refuse_swapped(table.place, samples)
        # A dataset that has the codes as its labels keeps them, and so its prompts, until --labels names them.
        keeps_codes = known and labels is None and any(map(is_code, known.labels))
        names = None if keeps_codes else table.label_names
        for record, sample in zip(table.records, samples, strict=True):
            task.check_cell(record, sample.expected)
        written = [task.written_parts(sample.expected) for sample in samples]
        records = [record for record, parts in zip(table.records, written, strict=True) for _ in parts]
        column = GoldColumn(columns.label, records, list(chain.from_iterable(written)), names)
        # People may have chosen a label that is never the gold one.
        if labels is None and columns.votes and not (names or before or any(map(is_code, column.answers))):
            labels = [label for label, _ in columns.votes]
        answers, declared = read_labels(column, labels, before, question)
        spelled = _spellings(answers, declared, known.labels if known else (), append)
        held = {label for sample in kept for label in task.parts(sample.expected)}
        if lacking := sorted(label for label in held if gold_key(label) not in spelled):
            raise InputError(
                f"{name} has samples of {listed(map(quoted, lacking), 5)}. List those in --labels too."
            )

        def with_labels(sample: StoredSample, parts: Iterable[str]) -> StoredSample:
            return replace(sample, expected=task.joined(spelled[gold_key(part)] for part in parts))

        in_turn = iter(answers)
        samples = [
            with_labels(s, islice(in_turn, len(parts))) for s, parts in zip(samples, written, strict=True)
        ]
        kept = [with_labels(sample, task.parts(sample.expected)) for sample in kept]
        declared = declared and declared.spelled_as(spelled)
        if columns.votes:
            votes = read_votes(table.records, columns.votes, declared or LabelList(list(spelled.values())))
            samples = [replace(s, human_votes=shares) for s, shares in zip(samples, votes, strict=True)]
    samples = (
        _with_known_ids(samples, _known_ids(catalog, name, earlier))
        if samples[0].sample_id
        else _with_ids(samples, kept)
    )
    if before:
        groups = as_known_ids(
            [sample.group or "" for sample in samples], {sample.group or "" for sample in kept}
        )
        samples = [
            replace(sample, group=group or None) for sample, group in zip(samples, groups, strict=True)
        ]
        samples = appended([replace(sample, prompt="") for sample in kept], samples, f"{table.place}: {name}")
        question, slices = question or before.question, [*before.slices, *slices]
    used = (
        {label for sample in samples for label in task.parts(sample.expected)}
        if task.has_one_label_set
        else ()
    )
    offered = declared.names if declared else used
    if task.has_one_label_set and not offered:
        raise InputError(
            f"{table.place}: no sample has a label. Check --label, or list the labels with --labels."
        )
    definition = Definition(
        kind=kind,
        labels=sorted(offered, key=_label_order),
        question=question or (None if before else task.question_for(columns.label)),
        modalities=_modalities(samples),
        group=columns.group,
        slices=list({field_name(field): field for field in slices}.values()),
        listed=declared.names if declared else None,
        codes=declared.codes or None if declared else None,
        values=values,
        human_votes=list(columns.human_votes) or (before.human_votes if before else None),
    )
    _check(catalog, table.place, samples, definition)
    if known:
        _warn_of_new_labels(name, known, definition)
    content = [to_stored(replace(sample, prompt=definition.prompt_for(sample))) for sample in samples]
    return catalog.add(
        OWN, CUSTOM, {name: (content, len(content))}, Origin(table.origin), definition=to_stored(definition)
    )[0]


def _chosen_kind(flags: Mapping[str, object]) -> type[UserTask]:
    chosen = [task for task in USER_TASKS if flags.get(task.flag)]
    # --labels alone is the first kind, and goes with any other that has labels.
    if len(chosen) > 1 and all(task.has_one_label_set for task in chosen):
        del chosen[0]
    if len(chosen) > 1:
        named = " and ".join(flag_of(task.flag) for task in chosen)
        raise InputError(f"{named} exclude each other: each is another kind of answer. Keep one.")
    return (chosen or USER_TASKS)[0]


def _refuse_swapped(place: str, samples: Sequence[StoredSample]) -> None:
    shown, labels = {(s.text, s.clip) for s in samples}, {s.expected for s in samples}
    longer = sum(len(s.expected) > len(s.text or s.clip) for s in samples)
    if len(labels) > 2 * len(shown) and longer > len(samples) / 2:
        raise InputError(
            f"{place}: --text and --label seem to be swapped, as there are {len(labels):,} different labels for only"
            f" {len(shown):,} different texts. Swap them or, if they are right, list all the labels with --labels."
        )


def _known_ids(catalog: Catalog, name: str, earlier: Sequence[StoredSample]) -> set[str]:
    """The ids that the dataset has, or for one that was removed, those in its stored replies."""
    if earlier:
        return {sample.sample_id for sample in earlier}
    journal = Journal(catalog.home)
    entries = (journal.read(place) for place in journal.places() if place.subject == name)
    return {r.item for stored in entries for r in of_kind(stored, StoredReply)}


def _with_known_ids(samples: list[StoredSample], known: Collection[str]) -> list[StoredSample]:
    """Spell the ids as before, where a column of whole numbers was saved as floats this time or last time."""
    ids = [sample.sample_id for sample in samples]
    plain = list(map(whole_id, ids))
    is_whole = len(set(plain)) == len(ids) and all(id_.removeprefix("-").isdecimal() for id_ in plain)
    ids = as_known_ids(plain if is_whole else ids, known)
    return [
        sample if sample.sample_id == new else replace(sample, sample_id=new)
        for sample, new in zip(samples, ids, strict=True)
    ]


def id_from_content(sample: StoredSample) -> str:
    return digest(sample.text, sample.clip, sample.choices)[:12]


def _with_ids(samples: list[StoredSample], earlier: Sequence[StoredSample]) -> list[StoredSample]:
    """Make ids from the samples' content, so that stored replies still match when rows are sorted or added."""

    def whole(sample: StoredSample) -> str:
        # As text, since a CSV has "31" where JSON has 31.
        fields = sample.fields or {}
        cells = sorted(
            (field_name(name), text) for name in fields if (text := slice_value({name: fields[name]}, name))
        )
        return digest(sample.text, sample.clip, sample.clip_hash, sample.choices, sample.expected, cells)

    there, taken, uses = defaultdict(list), {sample.sample_id for sample in earlier}, Counter[str]()
    for sample in reversed(earlier):
        there[whole(sample)].append(sample.sample_id)

    def id_of(sample: StoredSample) -> str:
        if earlier and (same := there[whole(sample)]):
            return same.pop()
        stem = id_from_content(sample)
        while True:
            uses[stem] += 1
            if (id_ := stem if uses[stem] == 1 else f"{stem}-{uses[stem]}") not in taken:
                return id_

    return [replace(sample, sample_id=id_of(sample)) for sample in samples]


def _spellings(
    answers: Sequence[str], declared: LabelList | None, known: Sequence[str], append: bool
) -> dict[str, str]:
    """Each label by its key: as the dataset already has it, else as it is listed or most often spelled."""
    written = set(answers)
    if declared:
        chosen = {gold_key(name): name for name in declared.names}
    else:
        plain = {label: gold_key(label) for label in written if _is_value(label)}
        uses = Counter(plain.get(answer, answer) for answer in answers)
        usual = sorted(uses, key=lambda label: (uses[label], label_key(label) == gold_key(label), label))
        chosen = {gold_key(label): label for label in (*(known if append else ()), *usual)}
    # Another spelling would change every prompt, and so buy every reply again.
    kept = [label for label in known if append or declared or label in written or _is_value(label)]
    chosen |= {gold_key(label): label for label in reversed(kept) if gold_key(label) in chosen}
    if changed := sorted(
        answer for answer in written if answer != chosen[gold_key(answer)] and not _is_value(answer)
    ):
        merged = (f"{quoted(label)} as {quoted(chosen[gold_key(label)])}" for label in changed)
        log.warning(
            "Labels that differ only in case, spaces or a full stop are one label. Reading %s.",
            listed(merged, 5),
        )
    return chosen


def _is_value(label: str) -> bool:
    """Whether a label is a number or a boolean, which each file format spells in its own way."""
    return is_number(label) or gold_key(label) in ("true", "false")


def _label_order(label: str) -> tuple[float, str]:
    """The sort key of a label: numbers, then words. The prompt must not depend on the order of the rows."""
    is_decimal = label.lstrip("+-").replace(".", "", 1).isdecimal() and label[1:2] not in ("+", "-")
    return float(label) if is_decimal else float("inf"), label_key(label)


def _modalities(samples: Sequence[StoredSample]) -> list[Modality]:
    clips = [sample.clip for sample in samples if sample.clip]
    held = {
        "text": all(sample.text for sample in samples),
        "video": not all(map(is_sound_file, clips)),
        "audio": bool(clips),
    }
    return [modality for modality in MODALITIES if held[modality]]


def _warn_of_new_labels(name: str, old: Definition, new: Definition) -> None:
    """Name the labels that the dataset did not have, as a mistyped one would otherwise go unnoticed."""
    if old.labels and (added := sorted({*new.labels} - {*old.labels})):
        log.warning("Labels that %s did not have: %s.", name, listed(map(quoted, added), 5))


def _check(catalog: Catalog, place: str, samples: Sequence[StoredSample], definition: Definition) -> None:
    labels = definition.labels
    way_out = "Check that --label names the right column. If it holds written answers, give --free-text."
    if len(samples) * sum(len(label) + 3 for label in labels) > MAX_LISTED_CHARACTERS:
        raise LimitError(
            f"{place}: listing its {len(labels):,} labels in {len(samples):,} prompts would take more than the limit"
            f" of {MAX_LISTED_CHARACTERS:,} characters. {way_out}"
        )
    for name in definition.slices:
        if len({slice_value(sample.fields or {}, name) for sample in samples}) > MAX_SLICE_VALUES:
            raise LimitError(
                f"{place}: {quoted(name)} has more than the limit of {MAX_SLICE_VALUES:,} values. Slice by another."
            )
    if len(labels) == 1:
        log.warning("Every sample has the label %s, so the prompt offers no other.", quoted(labels[0]))
    elif not definition.listed and len(labels) > max(len(samples) / 2, 20):
        log.warning(
            "There are %d labels for %d samples, and each prompt lists them all. %s",
            len(labels),
            len(samples),
            way_out,
        )
    if missing := definition.task.in_home(catalog).missing:
        log.warning("%s", missing)
    if definition.slices and definition.task.is_judged:
        log.warning(
            "%s has no accuracy, so --slice has no effect on the scores.",
            definition.kind.capitalize(),
        )
