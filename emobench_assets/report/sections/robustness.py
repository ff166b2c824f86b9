"""How far scores move under other wordings and label orders."""

from emobench_assets.report.blocks import Section, Table
from emobench_assets.report.results import Results, identity
from emobench_assets.report.wording import number, p_value, points
from emobench_assets.store.table import Row

_OPEN_UP_TO = 26
_LEAD = (
    "The same samples were asked under the prompt as it is, three rewordings, and up to three other orders of the"
    " labels. The rest of the report leaves these setups out, except for their cost."
)
_NOTE = (
    "Accuracy from 0 to 100, on the samples that every setup answered. p is that of Cochran's Q; “sensitive” is"
    " decided at 0.05, corrected across a variant's datasets."
)


def section(results: Results) -> Section:
    """It has no blocks, and so is left out, where --robustness has not been run."""
    rows = list(map(_cells, results.robustness))
    table = Table(
        "robustness",
        "Range over the setups",
        rows,
        _NOTE,
        len(rows) > _OPEN_UP_TO,
        keys=("Dataset",),
        heading=("Model",),
        short=("Lowest", "Highest", "Labels that change", "Sensitive"),
    )
    return Section("robustness", "Other wordings", [table] if rows else [], _LEAD)


def _cells(row: Row) -> dict[str, str]:
    return {
        "Model": row["model"],
        "Dataset": row["dataset"],
        "Lowest": number(points(row["low"])),
        "Highest": number(points(row["high"])),
        "Labels that change": number(row["flip_share"], ".0%"),
        "p": p_value(row["p"]),
        "Sensitive": "yes" if row["sensitive"] else "no clear sign" if row["n"] else "not tested",
        "Setups": str(row["setups"]),
        "Samples": f"{row['n']:,}",
        **identity(row),
        "Note": row["note"] or "",
    }
