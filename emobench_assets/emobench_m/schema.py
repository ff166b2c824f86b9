"""EmoBench-M's own table."""

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.samples.schema import JUDGE
from emobench_assets.store.table import NOTE, RESULT, SOURCE, Table, integer, number, text
from emobench_assets.study.caveats import NOTE_CAVEATS

SCENARIO_CODES = tuple(dataset.code.lower() for dataset in DATASETS.values())

LEADERBOARD = Table(
    "leaderboard",
    "EmoBench-M from 0 to 100: measured rows, and the published ones (Hu et al., arXiv 2502.04424 v3).",
    (
        *RESULT,
        SOURCE,
        integer(
            "rank",
            "Place among the rows with the same ranking: by avg_answered beside the published ones, else by avg."
            " NULL for partial rows, starter data, baselines, and a row that compares with none of the others.",
        ),
        *(
            column
            for name, meaning in (
                ("fer", "Foundational emotion recognition: the mean of its five scenarios"),
                ("ceu", "Conversational emotion understanding: the mean of its five scenarios"),
                ("scea", "Socially complex emotion analysis: the mean of its three scenarios"),
                ("avg", "The mean of the three dimensions"),
                *((code, f"The score in scenario {code.upper()}") for code in SCENARIO_CODES),
            )
            for column in (
                number(name, f"{meaning}; NULL where a scenario is missing."),
                number(f"{name}_low", f"The lower end of the 95% interval of {name}."),
                number(f"{name}_high", f"The upper end of the 95% interval of {name}."),
            )
        ),
        text("partial", "Each partly run scenario with its coverage, such as 'MPDER 20%'; NULL if none."),
        JUDGE,
        NOTE,
        text(
            "ranking",
            "Equal for the whole rows of an edition that share their samples and judge: 'published' for those of"
            " the paper. Only such rows are ranked together.",
        ),
        *(
            column
            for name in ("fer", "ceu", "scea", "avg")
            for column in (
                number(
                    f"{name}_answered", f"{name} without the replies that have no label, as the paper scores."
                ),
                number(f"{name}_answered_low", f"The lower end of the 95% interval of {name}_answered."),
                number(f"{name}_answered_high", f"The upper end of the 95% interval of {name}_answered."),
            )
        ),
        NOTE_CAVEATS,
        integer("n", "The samples behind a measured row's scores."),
        text("sample_hash", "Equal where those samples are the same."),
    ),
)
