"""The tables of paired comparisons."""

from emobench_assets.store.table import NOTE, RESULT, SUBJECT, Table, flag, integer, number, text, texts
from emobench_assets.study.caveats import NOTE_CAVEATS

_MEASURE = text("measure", "A metric of a dataset, or a category of a questionnaire.")
_DIFFERENCE = (
    number("ci_low", "The lower end of the 95% interval of diff."),
    number("ci_high", "The upper end of the 95% interval of diff."),
    integer("pairs", "The samples or situations that both sides have."),
)

ABLATIONS = Table(
    "ablations",
    "What video and sound add: pairs of a model's variants that differ only in modalities.",
    (
        *RESULT,
        text("base_variant", "The variant with fewer modalities, which variant is set against."),
        text("added", "The modalities that variant has and base_variant lacks."),
        text("dataset", "The dataset."),
        _MEASURE,
        number("base_value", "base_variant's score on the paired samples."),
        number("value", "variant's score on the paired samples."),
        number("diff", "value - base_value."),
        *_DIFFERENCE,
        number("p", "The paired test's p, corrected across the datasets of this pair of variants."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)

ROBUSTNESS = Table(
    "robustness",
    "How far a variant's result moves under the rewordings and label orders of --robustness.",
    (
        *RESULT,
        text("dataset", "The dataset."),
        integer("setups", "The variant itself, its rewordings and its other label orders."),
        number("low", "The lowest accuracy among the setups, as a share."),
        number("high", "The highest accuracy among the setups, as a share."),
        number(
            "flip_share", "The share of samples whose label is not the same in all. No label counts as one."
        ),
        number("p", "Cochran's Q test of equal accuracy, not corrected; NULL where nothing varies."),
        integer("n", "The samples that were scored in every setup. All figures are taken over these."),
        number("q", "Cochran's Q."),
        flag("sensitive", "Whether p is at most 0.05 after Holm's correction across the variant's datasets."),
        texts("variants", "The setups' variants, this one first."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)

DRIFT = Table(
    "drift",
    "Each round against the model's previous one, with the same variant and edition.",
    (
        *RESULT,
        text("previous_round", "The round that began before this one."),
        SUBJECT,
        text("measure", "A metric, a category's change from control, failure_share or model_version."),
        number("previous_value", "The previous round's figure, on what both rounds answered."),
        number("value", "This round's figure, on the same."),
        number("diff", "value - previous_value."),
        *_DIFFERENCE,
        number("p", "The paired test's p, corrected across the round's tests."),
        flag("changed", "Whether p <= 0.05, or the service named another model version."),
        NOTE,
        NOTE_CAVEATS,
    ),
    ("model", "round"),
)
