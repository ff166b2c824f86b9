"""A row of `robustness` in words, for the terminal and the report."""

from emobench_assets.report.wording import count, p_value, sentences
from emobench_assets.stats.paired import ALPHA
from emobench_assets.store.table import STARTER_NOTE, Row


def robustness_sentence(row: Row) -> str:
    """To follow the dataset's name."""
    if not row["n"]:
        return f"no sample has been answered in all {row['setups']} setups yet."
    low, high = f"{row['low']:.1%}", f"{row['high']:.1%}"
    span = f"is {low} in all" if low == high else f"ranges from {low} to {high} over"
    flips = f"{round(row['flip_share'] * row['n']):,} of {count(row['n'], 'sample')}"
    said = [
        f"accuracy {span} {row['setups']} setups, and the label changes for {flips} ({row['flip_share']:.0%})."
    ]
    if row["p"] is not None:
        test = f"Cochran's Q, p {'< 0.001' if row['p'] < 0.001 else '= ' + p_value(row['p'])}"
        if row["sensitive"]:
            said.append(f"The score is sensitive to the prompt ({test}).")
        elif low != high:
            corrected = " before the correction for several datasets" if row["p"] <= ALPHA else ""
            said.append(f"Chance could explain the range ({test}{corrected}).")
    return " ".join([*said, *(own for own in sentences(row["note"]) if own != STARTER_NOTE)])
