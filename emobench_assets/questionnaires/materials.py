"""The home's questionnaires and situations by edition, read from the catalog or from their two tables."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from emobench_assets.errors import find_name
from emobench_assets.questionnaires.keys import KEYS, ScoringKey
from emobench_assets.questionnaires.questionnaires import Questionnaire, builtin_panas, questionnaire_rows
from emobench_assets.questionnaires.schema import QUESTIONNAIRES, SITUATIONS
from emobench_assets.questionnaires.situations import Situation
from emobench_assets.store.catalog import Catalog, Source
from emobench_assets.store.stored_form import from_stored, to_stored
from emobench_assets.store.table import STARTER, STARTER_NOTE

BENCHMARK = "emotionbench"
SITUATIONS_SUBJECT = "situations"
PANAS = "PANAS"


@dataclass(frozen=True)
class Materials:
    added: Mapping[tuple[str, str], Questionnaire] = field(default_factory=dict)
    """By edition and name, in the order of adding."""
    by_edition: Mapping[str, list[Situation]] = field(default_factory=dict)

    @classmethod
    def from_catalog(cls, catalog: Catalog, sources: Iterable[Source] | None = None) -> Self:
        added, by_edition = {}, {}
        for source in catalog.of(BENCHMARK) if sources is None else sources:
            if source.subject == SITUATIONS_SUBJECT:
                by_edition[source.edition] = [
                    from_stored(Situation, fields) for fields in catalog.load(source)
                ]
            else:
                added[source.edition, source.subject] = Questionnaire.from_json(catalog.load(source))
        return cls(added, by_edition)

    @classmethod
    def from_tables(
        cls, questionnaires: pl.DataFrame | None = None, situations: pl.DataFrame | None = None
    ) -> Self:
        defined = (
            [] if questionnaires is None else questionnaires.drop_nulls("definition").sort("added").to_dicts()
        )
        listed = {} if situations is None else situations.rows_by_key("edition", named=True)
        return cls(
            {
                (r["edition"], r["questionnaire"]): Questionnaire.from_json(json.loads(r["definition"]))
                for r in defined
            },
            {edition: [from_stored(Situation, row) for row in rows] for edition, rows in listed.items()},
        )

    @property
    def names(self) -> list[str]:
        """The nine of the paper, then the user's own."""
        return list(dict.fromkeys([*KEYS, *(name for _, name in self.added)]))

    def find(self, word: str) -> str:
        return find_name(word, self.names, f'"{word}" is not a questionnaire.')

    def situations(self, edition: str) -> list[Situation]:
        return self.by_edition.get(edition, [])

    def questionnaire(self, edition: str, name: str) -> Questionnaire | None:
        return self.added.get((edition, name)) or (builtin_panas() if name == PANAS else None)

    def scoring_key(self, edition: str, name: str) -> ScoringKey:
        """The questionnaire's key.

        Imported responses need no items, so the built-in key or another edition's will do.
        """
        if questionnaire := self.questionnaire(edition, name):
            return questionnaire.key
        return KEYS.get(name) or [added.key for (_, other), added in self.added.items() if other == name][-1]


def list_situations(materials: Materials) -> pl.DataFrame:
    return SITUATIONS.frame(
        to_stored(situation) | {"edition": edition, "note": STARTER_NOTE if edition == STARTER else None}
        for edition, situations in materials.by_edition.items()
        for situation in situations
    )


def list_questionnaires(materials: Materials) -> pl.DataFrame:
    order, rows = list(materials.added), []
    for edition in dict.fromkeys([*(edition for edition, _ in order), *materials.by_edition]):
        for name in materials.names:
            if questionnaire := materials.questionnaire(edition, name):
                first, *rest = questionnaire_rows(questionnaire, edition)
                if (edition, name) in order:
                    first |= {
                        "definition": json.dumps(questionnaire.to_json()),
                        "added": order.index((edition, name)),
                    }
                rows += [row | {"questionnaire": name} for row in (first, *rest)]
    return QUESTIONNAIRES.frame(rows)
