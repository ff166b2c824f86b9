"""Run the benchmarks on an otherwise idle machine. The sides take turns, and the median is reported."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.comparisons import BENCHMARKS, ON_A_GPU
from benchmarks.measuring import Measurement, Setting


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--gpu", action="store_true", help=f"run {', '.join(ON_A_GPU)} on the CUDA device")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in args.names or (ON_A_GPU if args.gpu else BENCHMARKS):
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
            sides = BENCHMARKS[name](Setting(Path(folder), "cuda" if args.gpu else "cpu", cleanup))
            turns = [{label: measure() for label, measure in sides.items()} for _ in range(args.repeats)]
        _print(turns)


def _print(turns: list[dict[str, Measurement]]) -> None:
    """The ratios are the baseline's time to this side's, and this side's memory to the baseline's."""
    baselines: dict[str, tuple[float, float]] = {}
    for label in turns[0]:
        times = [turn[label].seconds for turn in turns]
        peak = max(turn[label].megabytes or 0 for turn in turns)
        seconds, megabytes = baselines.setdefault(label.rpartition(": ")[0], (median(times), peak))
        memory = (f"{peak:,.0f} MB" if peak else "", f"{peak / megabytes:.2f}x" if megabytes else "")
        each = ", ".join(f"{seconds:.2f}" for seconds in times)
        speed = f"{median(times):>8.2f} s{seconds / median(times):>7.2f}x"
        print(
            f"  {label:<44}{speed}{memory[0]:>10}{memory[1]:>7}  ({each}) {turns[0][label].note}",
            flush=True,
        )


if __name__ == "__main__":
    main()
