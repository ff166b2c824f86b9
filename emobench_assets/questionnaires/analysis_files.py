"""The analysis that emotionbench_analyze.py writes, with the situation-level test beside the paper's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from emobench_assets.files.display import DisplayTable, markdown_text, to_markdown
from emobench_assets.llm.status import OK
from emobench_assets.questionnaires.comparison import (
    Refusals,
    contrasts,
    identical_controls,
    marked_unreliable,
    refusals_by_scope,
)
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.result_files import Response
from emobench_assets.questionnaires.schema import RESPONSES, SCORES
from emobench_assets.questionnaires.scoring import category_scores
from emobench_assets.questionnaires.situations import CONTROL, text_key

HEADER = (
    "scope",
    "category",
    "change",
    "95% interval",
    "p (situations)",
    "situations",
    "p (paper)",
    "verdict",
)

_CONCLUSIONS = {"up": "greater", "down": "less", "none": "equal", None: None}
_TEST_TYPES = {True: "equal_variance", False: "welch", None: None}
_PAPER_HEADER = ("scope", "category", "control", "target", "F", "p (F)", "test", "t", "p", "conclusion")
_EXPLANATION = (
    "The change is target minus control. Its interval, p (situations) and the verdict take the situation as"
    " the unit. The paper's test counts repeats of one situation as independent, so its p is often too small."
)


def compare_responses(
    responses: Sequence[Response], key: ScoringKey, alpha: float, by_emotion: bool
) -> dict[str, Any]:
    """All of the analysis but its metadata, from control and target responses, also the invalid ones."""
    every = RESPONSES.frame(
        _about(given) | {"status": OK if given.answers else "unparsed", "answers": given.answers}
        for given in responses
    )
    refused, identical = refusals_by_scope(every), identical_controls(every)
    about = [_about(response) for response in responses if response.answers]
    scores = category_scores(key, [response.answers for response in responses if response.answers])
    frame = SCORES.frame(
        {**fields, "category": category, "score": score}
        for category, values in scores.items()
        for fields, score in zip(about, values.tolist(), strict=True)
    )
    found: dict[str, dict[str, dict[str, Any]]] = {}
    rows = contrasts(frame, alpha).to_dicts()
    for row in sorted(rows, key=lambda row: list(scores).index(row["category"])):
        left_out = refused.get((row["scope"], row["scope_id"]), Refusals())
        result = _category(
            marked_unreliable(row, left_out.reason, identical.text if identical else None), alpha
        )
        found.setdefault(row["scope"], {}).setdefault(row["scope_id"], {})[row["category"]] = result
    analysis = {
        "significance_level": alpha,
        "overall_comparison": found.get("overall", {}).get("overall", {}),
        "emotion_specific_comparisons": found.get("emotion", {}) if by_emotion else {},
    }
    if "placebo" in found:
        analysis["placebo_comparison"] = found["placebo"]["placebo"]
    return analysis


def summary_rows(analysis: Mapping[str, Any]) -> list[list[str]]:
    """The rows under HEADER."""
    rows = []
    for scope, category, result in _results(analysis):
        test = result["situation_test"]
        interval = "-" if test["ci_low"] is None else f"{test['ci_low']:+.2f} to {test['ci_high']:+.2f}"
        verdict = {"equal": "no clear change", None: "untested"}.get(test["conclusion"], test["conclusion"])
        rows.append(
            [
                *(scope, category, f"{result['mean_diff']:+.2f}", interval, _shown(test["p_value"])),
                *(str(test["situations"]), _shown(result["t_test"]["p_value"])),
                verdict + (" (unreliable)" if test["conclusion"] and not test["reliable"] else ""),
            ]
        )
    return rows


def reasons(analysis: Mapping[str, Any]) -> list[str]:
    """Why some tests are missing or unreliable."""
    return sorted({result["situation_test"]["reason"] for _, _, result in _results(analysis)} - {None})


def analysis_markdown(analysis: Mapping[str, Any]) -> str:
    paper_rows = [
        [
            *(scope, category, _sample(result["control"]), _sample(result["target"])),
            *(_shown(result["f_test"][name]) for name in ("f_value", "p_value")),
            *(_shown(result["t_test"][name]) for name in ("test_type", "t_value", "p_value", "conclusion")),
        ]
        for scope, category, result in _results(analysis)
    ]
    metadata = {**analysis["metadata"], "significance_level": analysis["significance_level"]}
    parts = [
        "# EmotionBench analysis",
        to_markdown(DisplayTable.of(HEADER, summary_rows(analysis))),
        _EXPLANATION,
        *map(markdown_text, reasons(analysis)),
        "## The paper's test",
        to_markdown(DisplayTable.of(_PAPER_HEADER, paper_rows)),
        "## Metadata",
        "\n".join(f"- `{name}`: {markdown_text(str(value))}" for name, value in metadata.items()),
    ]
    return "\n\n".join(part.rstrip("\n") for part in parts) + "\n"


def _about(response: Response) -> dict[str, str]:
    if response.situation is None:
        return {"situation_id": CONTROL}
    fields = asdict(response.situation)
    fields["content_hash"] = text_key(fields.pop("text"))
    return fields


def _category(row: Mapping[str, Any], alpha: float) -> dict[str, Any]:
    p = row["p_situation"]
    direction = "up" if row["situation_mean"] > row["control_mean"] else "down"
    return {
        **{side: {f: row[f"{side}_{f}"] for f in ("mean", "std", "n")} for side in ("control", "target")},
        "mean_diff": row["diff"],
        "f_test": {"f_value": row["f"], "p_value": row["f_p"], "equal_variance": row["equal_var"]},
        "t_test": {
            "t_value": row["t"],
            "p_value": row["p"],
            "conclusion": _CONCLUSIONS[row["direction"]],
            "test_type": _TEST_TYPES[row["equal_var"]],
        },
        "situation_test": {
            "p_value": p,
            "conclusion": None if p is None else _CONCLUSIONS[direction if p <= alpha else "none"],
            **{name: row[name] for name in ("situations", "ci_low", "ci_high", "reliable", "reason")},
        },
        "effect_size": row["effect_size"],
    }


def _results(analysis: Mapping[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    scopes = [
        ("overall", analysis["overall_comparison"]),
        *analysis["emotion_specific_comparisons"].items(),
        ("placebo", analysis.get("placebo_comparison", {})),
    ]
    return [(scope, category, result) for scope, results in scopes for category, result in results.items()]


def _sample(sample: Mapping[str, Any]) -> str:
    spread = "" if sample["std"] is None else f" ± {sample['std']:.2f}"
    return f"{sample['mean']:.2f}{spread} (n = {sample['n']})"


def _shown(value: float | str | None) -> str:
    return f"{value:.3g}" if isinstance(value, float) else value or "-"
