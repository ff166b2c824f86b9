"""Signs that a figure should not be trusted yet. Asset checks and the terminal both show them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.files.writing import write_json
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.table import STARTER


@dataclass(frozen=True)
class Check:
    name: str
    table: str
    description: str
    advice: str
    sql: str
    """Gives model, round, variant, edition, subject and a detail for each case that fails."""
    holds_for_starter: bool = False
    """The starter data is too small for most checks to mean something."""


@dataclass(frozen=True)
class Finding:
    model: str
    round: str
    variant: str
    edition: str
    subject: str
    detail: str


_ASK_AGAIN = "Run it again, without --limit or --sample. Where a call failed, the `error` column says why."
_READ_REPLIES = (
    "Read the replies whose status is not ok. Raise --max-tokens if they are truncated (with --redo truncated,"
    " only those are bought again); --constrained makes a model keep to the format."
)

CHECKS = (
    Check(
        "coverage",
        "predictions",
        "Every sample has a reply.",
        _ASK_AGAIN,
        """SELECT model, round, variant, edition, subject, format('{} of {} samples answered', answered, planned)
           FROM evaluations WHERE answered < planned AND subject = ANY(getvariable('datasets'))""",
    ),
    Check(
        "readable",
        "predictions",
        "At most a tenth of the replies hold no label.",
        _READ_REPLIES,
        """SELECT model, round, variant, edition, subject, format('{} of {} replies unreadable', unreadable, answered)
           FROM evaluations WHERE unreadable > answered / 10 AND subject = ANY(getvariable('datasets'))""",
    ),
    Check(
        "varied_labels",
        "predictions",
        "No model gives one label to nearly all of ten or more samples.",
        "Its accuracy only mirrors how common that label is. Read its replies, and what it was `sent`.",
        """SELECT model, round, variant, edition, dataset,
                  format('{} of {} labels are "{}"', max(n), sum(n)::BIGINT, arg_max(predicted, n))
           FROM (SELECT model, round, variant, edition, dataset, predicted, sum(n)::BIGINT AS n
                 FROM confusion WHERE predicted IS NOT NULL GROUP BY ALL)
           GROUP BY model, round, variant, edition, dataset HAVING sum(n) >= 10 AND max(n) >= 0.95 * sum(n)""",
    ),
    Check(
        "coverage",
        "responses",
        "Every response that was asked for has a reply.",
        _ASK_AGAIN,
        """SELECT model, round, variant, edition, subject, format('{} of {} responses given', answered, planned)
           FROM evaluations WHERE answered < planned AND subject <> ALL(getvariable('datasets'))""",
    ),
    Check(
        "readable",
        "responses",
        "At most a tenth of the responses are invalid.",
        _READ_REPLIES,
        """SELECT model, round, variant, edition, subject, format('{} of {} responses invalid', unreadable, answered)
           FROM evaluations WHERE unreadable > answered / 10 AND subject <> ALL(getvariable('datasets'))""",
        holds_for_starter=True,
    ),
    Check(
        "enough_controls",
        "comparisons",
        "Every comparison rests on at least ten valid control responses.",
        "Run the model with --control --controls 50 and the same settings; add --shuffle if its items were shuffled.",
        """SELECT model, round, variant, edition, questionnaire,
                  format('{} valid control responses', coalesce(min(control_n), 0))
           FROM comparisons GROUP BY model, round, variant, edition, questionnaire
           HAVING coalesce(min(control_n), 0) < 10""",
    ),
    Check(
        "survives_checks",
        "verdicts",
        "No questionnaire result fails its check of reliability, item order, placebo or other forms.",
        "Do not report the change without this. The `verdicts` table has each check.",
        """SELECT model, round, variant, edition, questionnaire,
                  rtrim(string_agg(DISTINCT caveat.text, ' ' ORDER BY caveat.text), '.')
           FROM (SELECT *, unnest(caveats) AS caveat FROM verdicts) GROUP BY ALL""",
    ),
    Check(
        "one_model",
        "evaluations",
        "The replies of an evaluation come from one version of the model, in one precision.",
        "Its figures are of no single model. Ask again in a new --round, with one server and --precision.",
        """SELECT model, round, variant, edition, unnest(subjects), 'the round mixes ' || array_to_string(mixed, ', ')
           FROM (SELECT model, round, variant, edition, list(subject) AS subjects,
                        unnest([list_sort(list_distinct(flatten(list(model_versions)))),
                                list_sort(list_distinct(flatten(list(precisions))))]) AS mixed
                 FROM evaluations GROUP BY model, round, variant, edition)
           WHERE len(mixed) > 1""",
    ),
    Check(
        "media_arrived",
        "ablations",
        "A variant with more modalities is counted as more tokens.",
        "The server dropped them, so the ablation compares two equal runs. See `emobench doctor --model`.",
        """SELECT model, round, variant, edition, dataset, 'no more tokens than ' || base_variant
           FROM ablations WHERE 'media_dropped' IN [caveat.kind FOR caveat IN caveats]""",
        holds_for_starter=True,
    ),
    Check(
        "unchanged",
        "drift",
        "No model's new rounds differ from the round before each.",
        "See the `drift` table, and `emobench compare MODEL@OLD MODEL@NEW`. Do not mix the two rounds' figures.",
        """SELECT model, round, variant, edition, subject,
                  format('{} changed since {}', string_agg(measure, ', ' ORDER BY measure), previous_round)
           FROM drift WHERE changed GROUP BY model, round, variant, edition, subject, previous_round""",
    ),
)

_MAX_FINDINGS = 3
_DRIFT_CHECKED = "alerts/drift-checked.json"


def run_checks(results: Results, checks: Iterable[Check] = CHECKS) -> dict[Check, list[Finding]]:
    """What each check finds in the snapshot, in any round."""
    results.db.execute("SET VARIABLE datasets = ?", [list(results.datasets)])
    return {
        check: [Finding(*row) for row in sorted(results.db.sql(check.sql).fetchall())] for check in checks
    }


def health_warnings(results: Results, evaluations: Iterable[EvaluationId], *said: str) -> Iterator[str]:
    """A warning, with advice, for each check that fails on some of these evaluations, but those already `said`."""
    every = set(evaluations)
    for check, findings in run_checks(results).items():
        wanted = {id_ for id_ in every if id_.edition != STARTER or check.holds_for_starter}
        failed = [
            f"{results.distinctions.name(id_)} on {id_.subject}: {finding.detail}"
            for finding in findings
            if (id_ := EvaluationId.of(vars(finding))) in wanted
        ]
        # The summary already shows the coverage beside each score.
        if failed and check.name not in ("coverage", *said):
            more = [f"and {len(failed) - _MAX_FINDINGS} more"] if len(failed) > _MAX_FINDINGS else []
            yield f"{'; '.join([*failed[:_MAX_FINDINGS], *more])}.\n  {check.advice}"


def changes_seen(home: Home) -> dict[str, str | None] | None:
    """For each change, the model's latest round when it was first seen. None if that is not on record."""
    advice = "It may be deleted; the drift check then warns of earlier changes once more."
    seen: dict[str, str | None] | None = read_replaceable(
        home.root / _DRIFT_CHECKED, lambda value: isinstance(value, dict), advice
    )
    return seen


def unreported_changes(home: Home, changes: Sequence[Finding], latest: Mapping[str, str]) -> list[Finding]:
    """The changes to warn of: each from when it is first seen until its model has another round.

    Looking only at the latest round would miss one that was overtaken before the tables were made.
    """
    path, earlier = home.root / _DRIFT_CHECKED, changes_seen(home)
    keys = {change: digest(change.model, change.round) for change in changes}
    seen_in = {key: (earlier or {}).get(key, latest.get(change.model)) for change, key in keys.items()}
    if seen_in != earlier and (seen_in or path.exists()):
        write_json(path, seen_in)
    return [
        change for change, key in keys.items() if latest.get(change.model) in (seen_in[key], change.round)
    ]
