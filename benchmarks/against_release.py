"""Today's code against the release, in CPU time. Each makes its own homes, through the command line alone."""

import io
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.homes import FOUR_DATASETS, write_data
from benchmarks.measuring import (
    EMOBENCH,
    PYTHON,
    REFERENCE,
    ROOT,
    Measurement,
    Setting,
    Sides,
    model_server,
    served,
    timed,
)

RELEASE = "d0cbada"
WITHOUT_CHECKS = "46698ac"
DATASET_SIZE = 500
ROUND_SIZE = 100
FEW_ROUNDS, MANY_ROUNDS = 3, 30
LONG_REPLY = f"<think>{'Let me weigh the words again, and then once more. ' * 1000}</think>neutral"


@dataclass(frozen=True)
class Version:
    """One version of the code, with a home of its own."""

    name: str
    source: Path
    home: Path

    def command(self, *words: object) -> Measurement:
        env = {"PYTHONPATH": self.source, "EMOBENCH_HOME": self.home}
        # `python -m` looks in the current folder first, so that must not be the checkout.
        measured = timed([*EMOBENCH, *words], env, cwd=self.home.parent)
        return replace(measured, seconds=measured.cpu_seconds)

    def run(self, url: str, *flags: object) -> Measurement:
        platform = "--platform", "openkey", "--base-url", url, "--modalities", "text"
        return self.command("run", "--model", "new", *platform, "--max-workers", 16, *flags)

    def save_home(self, name: str) -> Path:
        return shutil.copytree(self.home, self.home.with_name(f"{self.home.name}-{name}"))

    def run_from(self, saved: Path, calls: int, reply: str, *flags: object) -> Measurement:
        """A run that makes `calls` calls, in the home as it was saved."""
        shutil.rmtree(self.home)
        shutil.copytree(saved, self.home)
        with model_server(reply=reply) as url:
            measured = self.run(url, *flags)
            served(url, calls)
        return measured


def rerun(setting: Setting) -> Sides:
    """The same `run` of 2,000 samples again, with nothing to do, CPU time. Goal: no longer."""

    def side(version: Version) -> Callable[[], Measurement]:
        url = setting.cleanup.enter_context(model_server())
        version.run(url)

        def again() -> Measurement:
            measured = version.run(url)
            served(url, len(FOUR_DATASETS) * DATASET_SIZE)
            return measured

        return again

    return {version.name: side(version) for version in _versions(setting.folder)}


def small(setting: Setting) -> Sides:
    """A model's first run, of 20 samples, and an import of those, CPU time. Goal: 1.67 times, in no more memory."""
    runs: Sides = {}
    imports: Sides = {}
    for version in _versions(setting.folder):
        flags, file = ("--dataset", "MELD", "--limit", 20), setting.folder / f"{version.name}.json"
        run = runs[f"run: {version.name}"] = partial(
            version.run_from, version.save_home("unused"), 20, "neutral", *flags
        )
        run()  # For the byte code of the libraries that only a run imports.
        version.command("export", file, "--dataset", "MELD")
        imports[f"import: {version.name}"] = partial(
            version.command, "import", file, "--dataset", "MELD", "--model", "b"
        )
    return runs | imports


def rounds(setting: Setting) -> Sides:
    """One more round of 100 replies of 50 KB, CPU time. Goal: after 30 at least 0.83 of the speed after 3."""
    sides: Sides = {}
    flags = "--dataset", "MELD", "--limit", ROUND_SIZE, "--round"
    url = setting.cleanup.enter_context(model_server(reply=LONG_REPLY))
    for version in reversed(_versions(setting.folder)):
        for done in range(1, MANY_ROUNDS + 1):
            version.run(url, *flags, f"round-{done}")
            if done in (FEW_ROUNDS, MANY_ROUNDS):
                sides[f"{version.name}: after {done} rounds"] = partial(
                    version.run_from, version.save_home(str(done)), ROUND_SIZE, LONG_REPLY, *flags, "next"
                )
    return sides


def questionnaires(setting: Setting) -> Sides:
    """Importing the authors' seven result files, against the code without checks, CPU time. Goal: 0.83 times."""
    files = sorted((REFERENCE / "data/emotionbench/results").resolve().iterdir())

    def imported(version: Version) -> Measurement:
        shutil.rmtree(version.home, ignore_errors=True)
        measured = [version.command("import", path) for path in files]
        return replace(measured[-1], seconds=sum(each.seconds for each in measured))

    sides: Sides = {}
    for name, source in {
        "without checks": _checkout(WITHOUT_CHECKS, setting.folder),
        "today": ROOT.resolve(),
    }.items():
        sides[name] = partial(imported, Version(name, source, setting.folder / "home"))
        sides[name]()  # For the byte code.
    return sides


def reading(setting: Setting) -> Sides:
    """Reading 10,000 ordinary replies to MELD's labels, CPU time. Goal: no longer."""
    return _readers(setting, "built-in")


def own_reading(setting: Setting) -> Sides:
    """The same replies, where the labels are a user's own. Goal: no longer."""
    return _readers(setting, "own")


def long_replies(setting: Setting) -> Sides:
    """Reading five million characters as replies of two lengths, CPU time. Goal: the same time."""
    return {
        f"{length:,} characters each": partial(_read, ROOT, "own", 5_000_000 // length, length)
        for length in (5_000, 50_000)
    }


def _readers(setting: Setting, task: str) -> Sides:
    sources = {RELEASE: _checkout(RELEASE, setting.folder), "today": ROOT}
    return {name: partial(_read, source, task, 10_000) for name, source in sources.items()}


def _read(source: Path, *words: object) -> Measurement:
    script = [PYTHON, ROOT.resolve() / "benchmarks/replies.py", *words]
    return Measurement(timed(script, {"PYTHONPATH": source.resolve()}).printed)


def _checkout(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / commit, filter="data")
    return folder / commit


def _versions(folder: Path) -> list[Version]:
    """The release and today's code, each compiled, and with the same data added to its home."""
    data = write_data(folder / "data", dict.fromkeys(FOUR_DATASETS, DATASET_SIZE))
    versions = [
        Version(RELEASE, _checkout(RELEASE, folder), folder / "home-release"),
        Version("today", ROOT.resolve(), folder / "home-today"),
    ]
    for version in versions:
        timed([PYTHON, "-m", "compileall", "-q", version.source / "emobench_assets"])
        version.home.mkdir()
        (version.home / "emobench.yaml").write_text("bertscore: {enabled: false}\n")
        version.command("data", "add", "emobench-m", data)
    return versions
