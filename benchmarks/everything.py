"""Each command, Python function and page of the viewer, on a small home and on a large one."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.homes import FULL_REPLY, grown_homes
from benchmarks.measuring import EMOBENCH, PYTHON, Measurement, Setting, Sides, model_server, timed
from benchmarks.own_data import add_csv, write_csv
from benchmarks.viewing import Viewer

# In this order they leave the home as they found it, so it need not be copied.
_COMMANDS = {
    "status": "status",
    "data list": "data list",
    "doctor": "doctor",
    "sql": "sql 'SELECT model, avg(correct::INT) FROM predictions GROUP BY ALL'",
    "compare": "compare original copy-1",
    "export --table": "export out.csv --table metrics",
    "export --dataset": "export out.csv --dataset {dataset} --model original",
    "run --dry-run": "run --model new --dataset {dataset} {server} --dry-run",
    "run, nothing new": "run --model original --dataset {dataset} {server}",
    "run of 20": "run --model new --dataset {dataset} {server} --limit 20",
    "rename": "rename new other",
    "pack": "pack out.zip --model other",
    "remove": "remove --model other --yes",
    "merge": "merge out.zip",
    "import": "import out.csv --model other --dataset {dataset} --round imported",
    "remove again": "remove --model other --yes",
    "data add": "data add dataset few.csv --name few --label label",
    "data remove": "data remove few --yes",
    "report": "report --output out.html",
}
_FUNCTIONS = {
    "query()": "query('FROM metrics')",
    "compare()": "compare('original', 'copy-1')",
    "evaluate()": "evaluate('f', ask=lambda _: 'neutral', datasets='{dataset}', limit=20, round=uuid4().hex)",
    "add_dataset()": "add_dataset([dict(text=uuid4().hex, label=x) for x in 'ab'], name='rows', label='label')",
}
_SEARCHES = count(7)


def many_models(setting: Setting) -> Sides:
    """Commands and functions, as whole processes, in homes with 2 and with 100 full evaluations."""
    return _sides(setting, grown_homes(setting, 2, 100), "MELD", FULL_REPLY)


def many_samples(setting: Setting) -> Sides:
    """The same, in homes where two models have answered a dataset of 500 and of 50,000 samples."""
    return _sides(setting, _own_homes(setting, 500, 50_000), "own", "content")


def pages_of_models(setting: Setting) -> Sides:
    """The viewer's pages and the report, with 10 and 100 full evaluations. Goal: 0.5 times, and 0.1 for the report."""
    return _page_sides(setting, grown_homes(setting, 10, 100), "MELD")


def pages_of_samples(setting: Setting) -> Sides:
    """The same, where two models have answered 5,000 and 50,000 samples."""
    return _page_sides(setting, _own_homes(setting, 5_000, 50_000), "own")


def _own_homes(setting: Setting, *sizes: int) -> dict[str, Path]:
    homes = {f"{size:,} samples": setting.folder / f"home-{size}" for size in sizes}
    for home, size in zip(homes.values(), sizes, strict=True):
        add_csv(write_csv(setting.folder / "own.csv", size), home)
        with model_server(reply="content") as url:
            flags = "--platform", "openkey", "--base-url", url, "--dataset", "own"
            timed([*EMOBENCH, "run", "--model", "original", *flags], {"EMOBENCH_HOME": home})
        timed([PYTHON, "-m", "benchmarks.homes", 2], {"EMOBENCH_HOME": home})
    return homes


def _page_sides(setting: Setting, homes: dict[str, Path], dataset: str) -> Sides:
    return _by_name({label: dict(_pages(setting, home, dataset)) for label, home in homes.items()})


def _by_name(by_home: dict[str, Sides]) -> Sides:
    names = next(iter(by_home.values()))
    return {f"{name}: {label}": work[name] for name in names for label, work in by_home.items()}


def _sides(setting: Setting, homes: dict[str, Path], dataset: str, reply: str) -> Sides:
    url = setting.cleanup.enter_context(model_server(reply=reply))
    server = f"--platform openkey --modalities text --base-url {url} --yes"
    return _by_name({label: dict(_work(setting, home, dataset, server)) for label, home in homes.items()})


def _work(
    setting: Setting, home: Path, dataset: str, server: str
) -> Iterator[tuple[str, Callable[[], Measurement]]]:
    (folder := home.with_name(f"{home.name}-files")).mkdir()
    write_csv(folder / "few.csv", 100)
    process = partial(timed, env={"EMOBENCH_HOME": home}, cwd=folder)
    for name, command in _COMMANDS.items():
        words = shlex.split(command.format(dataset=dataset, server=server))
        # `doctor` sees that the copied models are made up.
        yield name, partial(process, [*EMOBENCH, *words], status=int(name == "doctor"))
    for name, call in _FUNCTIONS.items():
        program = f"from uuid import uuid4; from emobench_assets import *; {call.format(dataset=dataset)}"
        yield name, partial(process, [PYTHON, "-c", program])


def _pages(setting: Setting, home: Path, dataset: str) -> Iterator[tuple[str, Callable[[], Measurement]]]:
    """Each in the order of a visit: when the tables are new, and the next time."""
    viewer, samples = Viewer(setting, home), f"/samples?dataset={dataset}&model=original&model=copy-1"
    sample = re.findall(r'href="(/sample\?[^"]*)', viewer.get(samples))[0].replace("&amp;", "&")

    def page(address: str) -> Measurement:
        began = time.perf_counter()
        viewer.get(address)
        return Measurement(time.perf_counter() - began, viewer.megabytes)

    def first(address: str) -> Measurement:
        (home / "emobench.duckdb").touch()
        timed([*EMOBENCH, "status"], {"EMOBENCH_HOME": home})
        return page(address)

    yield "/, first", partial(first, "/")
    yield "/, again", partial(page, "/")
    yield "/samples, first", partial(page, samples)
    yield "/samples, next page", partial(page, f"{samples}&page=2")
    yield "/samples, searched", lambda: page(f"{samples}&text={next(_SEARCHES)}")
    yield "/sample", partial(page, sample)
    yield "/report", partial(page, "/report")
