"""Each command, Python function and page of the viewer, on a small home and on a large one."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from functools import partial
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


def many_models(setting: Setting) -> Sides:
    """Everything, in homes with 2 and with 100 full evaluations. Commands and functions are whole processes."""
    return _sides(setting, grown_homes(setting, 2, 100), "MELD", FULL_REPLY)


def many_samples(setting: Setting) -> Sides:
    """Everything, in homes where two models have answered a dataset of 500 and of 50,000 samples."""
    homes = {f"{size:,} samples": setting.folder / f"home-{size}" for size in (500, 50_000)}
    for home, size in zip(homes.values(), (500, 50_000), strict=True):
        add_csv(write_csv(setting.folder / "own.csv", size), home)
        with model_server(reply="content") as url:
            flags = "--platform", "openkey", "--base-url", url, "--dataset", "own"
            timed([*EMOBENCH, "run", "--model", "original", *flags], {"EMOBENCH_HOME": home})
        timed([PYTHON, "-m", "benchmarks.homes", 2], {"EMOBENCH_HOME": home})
    return _sides(setting, homes, "own", "content")


def _sides(setting: Setting, homes: dict[str, Path], dataset: str, reply: str) -> Sides:
    url = setting.cleanup.enter_context(model_server(reply=reply))
    server = f"--platform openkey --modalities text --base-url {url} --yes"
    by_home = {label: dict(_work(setting, home, dataset, server)) for label, home in homes.items()}
    names = next(iter(by_home.values()))
    return {f"{name}: {label}": work[name] for name in names for label, work in by_home.items()}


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

    viewer, samples = Viewer(setting, home), f"/samples?dataset={dataset}&model=original&model=copy-1"
    sample = re.findall(r'href="(/sample\?[^"]*)', viewer.get(samples))[0].replace("&amp;", "&")
    pages = {
        "/": "/",
        "/samples": samples,
        "/samples, searched": f"{samples}&text=7",
        "/sample": sample,
        "/report": "/report",
    }

    def page(address: str) -> Measurement:
        began = time.perf_counter()
        viewer.get(address)
        return Measurement(time.perf_counter() - began, viewer.megabytes)

    yield from ((name, partial(page, address)) for name, address in pages.items())
