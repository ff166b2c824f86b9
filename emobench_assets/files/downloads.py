"""Fetching a benchmark's zip from where its authors publish it."""

import hashlib
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.archives import require_space
from emobench_assets.files.limits import MAX_BYTES
from emobench_assets.files.writing import atomic_path, reporting_write_errors

EMOTIONBENCH_REPOSITORY = "CUHK-ARISE/EmotionBench"
EMOTIONBENCH_COMMIT = "de6c9c230f6043e5bb9ec348fd625ed790d98ad5"
EMOBENCH_ACL_REPOSITORY = "Sahandfer/EmoBench"
EMOBENCH_ACL_COMMIT = "3b4f84312541f8469e909965e1fff3691ef85c62"
EQ_BENCH_REPOSITORY = "EQ-bench/EQ-Bench"
EQ_BENCH_COMMIT = "d28c60c514fe6667dc5818114ed10088f91f09f3"
WHEELS_REPOSITORY = "zeroQiaoba/MERTools"
WHEELS_COMMIT = "89120b780ab18b28349f0e37dcc12b8cc253cb02"
WHEELS_FOLDER = "MER2025/MER2025_Track23/emotion_wheel"
WHEEL_FILES = ("format.csv", "synonym.xlsx", *(f"wheel{number}.xlsx" for number in range(1, 6)))
EMOBENCH_M_DATASET = "GMLHUHE/Emobench-M"
EMOBENCH_M_ZIP = "Emobench_M.zip"
GITHUB = "https://github.com"
HUGGING_FACE = "https://huggingface.co"
TIMEOUT_SECONDS = 60.0
_BYTES_A_REQUEST = 64 << 10
_ANNOTATIONS = re.compile(r"(?:^|/)benchmark_json/[^/]+\.jsonl?$", re.IGNORECASE)

_EMOTIONBENCH_PAGE = f"{GITHUB}/{EMOTIONBENCH_REPOSITORY}/tree/{EMOTIONBENCH_COMMIT}"
_EMOBENCH_ACL_PAGE = f"{GITHUB}/{EMOBENCH_ACL_REPOSITORY}/tree/{EMOBENCH_ACL_COMMIT}"
_EQ_BENCH_PAGE = f"{GITHUB}/{EQ_BENCH_REPOSITORY}/tree/{EQ_BENCH_COMMIT}"
_WHEELS_PAGE = f"{GITHUB}/{WHEELS_REPOSITORY}/tree/{WHEELS_COMMIT}/{WHEELS_FOLDER}"
_EMOBENCH_M_PAGE = f"{HUGGING_FACE}/datasets/{EMOBENCH_M_DATASET}"

TERMS = {
    "emobench-m": (
        "EmoBench-M (Hu et al., arXiv 2502.04424) takes about 12 GB in full. Its clips and labels come "
        "from other people's datasets, among them RAVDESS, MELD and MUStARD, and each keeps its own terms. "
        f"Read them before you use or share the data: {_EMOBENCH_M_PAGE}"
    ),
    "emotionbench": (
        "EmotionBench (Huang et al., NeurIPS 2024) is under GPL-3.0, for research use only: its authors "
        "allow no commercial use. The questionnaires belong to their own authors, and the Beck Depression "
        f"Inventory is sold commercially. Read the terms before you use the data: {_EMOTIONBENCH_PAGE}"
    ),
    "emobench-acl": f"EmoBench (Sabour et al., ACL 2024) is under the MIT licence: {_EMOBENCH_ACL_PAGE}",
    "eq-bench": f"EQ-Bench v2 (Paech) is under the MIT licence: {_EQ_BENCH_PAGE}",
    "emotion-wheels": (
        "The emotion wheels of MERTools (Lian et al.) are under Apache-2.0, with a notice that allows only "
        f"non-commercial research. Read the terms before you use them: {_WHEELS_PAGE}"
    ),
}


@dataclass(frozen=True)
class Download:
    """A zip on disk, where it came from, and the commit that it shows."""

    path: Path
    url: str
    revision: str
    sha256: str | None
    """None where only a part of the zip was fetched."""


def fetch_benchmark(name: str, folder: Path, with_clips: bool = True) -> Download:
    """Download the zip of one of TERMS' benchmarks into `folder`, unless it is there."""
    fetch, page = _SOURCES[name]
    with reporting_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / f"{name}.lock", blocking=False):
            return fetch(folder) if with_clips else _annotations_from_hub(folder)
    except Timeout:
        raise EmobenchError(f"{name} is already being downloaded into {folder}. Wait for that.") from None
    except EmobenchError:
        raise
    except Exception as error:  # The Hub's client lets the errors of HTTP, JSON and its Xet library through.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        cause = f"the server answered with status {status}" if status else str(error).partition("\n")[0]
        if name == "emobench-m" and status in (401, 403):
            cause += ". If the dataset asks you to accept its terms, do so and set HF_TOKEN"
        raise EmobenchError(
            f"Could not download {name}: {cause.rstrip('.')}. Run the command again. Or get the files "
            f"from {page} yourself, then run: emobench data add {name} PATH --edition official"
        ) from None


def _from_github(repository: str, commit: str, folder: Path) -> Download:
    import httpx2
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    url = f"{_host('EMOBENCH_GITHUB_URL', GITHUB)}/{repository}/archive/{commit}.zip"
    path = folder / f"{repository.partition('/')[2].lower()}-{commit[:12]}.zip"
    if not path.exists():
        with (
            httpx2.stream("GET", url, follow_redirects=True, timeout=TIMEOUT_SECONDS) as response,
            Progress(
                BarColumn(), DownloadColumn(), TransferSpeedColumn(), console=Console(stderr=True)
            ) as bar,
            atomic_path(path) as draft,
            draft.open("wb") as file,
        ):
            task = bar.add_task("", total=int(response.headers.get("Content-Length", 0)) or None)
            for chunk in response.raise_for_status().iter_bytes():
                bar.advance(task, file.write(chunk))
    return _checked(path, url, commit, None)


def _wheels_from_github(folder: Path) -> Download:
    """A zip of the seven tables alone, which are a tiny part of their repository."""
    import httpx2

    url = f"{_host('EMOBENCH_GITHUB_URL', GITHUB)}/{WHEELS_REPOSITORY}/raw/{WHEELS_COMMIT}/{WHEELS_FOLDER}"
    with (
        httpx2.Client(follow_redirects=True, timeout=TIMEOUT_SECONDS) as client,
        atomic_path(path := folder / "emotion-wheels.zip") as draft,
        zipfile.ZipFile(draft, "w") as part,
    ):
        for name in WHEEL_FILES:
            part.writestr(name, client.get(f"{url}/{name}").raise_for_status().content)
    return Download(path, url, WHEELS_COMMIT, None)


def _zip_on_hub() -> tuple[Any, Any, str, str]:
    """The Hub, the zip, and the dataset's current commit with its address: a later one cannot change the download."""
    from huggingface_hub import HfApi, hf_hub_url

    # The error for an illegal header would show the token.
    if not re.fullmatch(r"[!-~]*", os.environ.get("HF_TOKEN", "").strip()):
        raise InputError("HF_TOKEN holds characters that no token has. Copy it again.")
    hub = HfApi(_host("HF_ENDPOINT", HUGGING_FACE))
    dataset = hub.dataset_info(EMOBENCH_M_DATASET, files_metadata=True, timeout=TIMEOUT_SECONDS)
    zips = [file for file in dataset.siblings or () if file.rfilename.lower().endswith(".zip")]
    zips = [file for file in zips if file.rfilename == EMOBENCH_M_ZIP] or zips
    if len(zips) != 1 or not dataset.sha:
        raise ValueError(f"the dataset has no {EMOBENCH_M_ZIP}, and {len(zips)} other zips")
    url = hf_hub_url(
        EMOBENCH_M_DATASET,
        zips[0].rfilename,
        repo_type="dataset",
        revision=dataset.sha,
        endpoint=hub.endpoint,
    )
    return hub, zips[0], dataset.sha, url


def _annotations_from_hub(folder: Path) -> Download:
    """A zip of the annotation files alone, which range requests take out of the large one."""
    from huggingface_hub import HfFileSystem

    hub, file, revision, url = _zip_on_hub()
    files, path = HfFileSystem(endpoint=hub.endpoint, skip_instance_cache=True), folder / "annotations.zip"
    name = f"datasets/{EMOBENCH_M_DATASET}/{file.rfilename}"
    with (
        files.open(name, revision=revision, size=file.size, block_size=_BYTES_A_REQUEST) as remote,
        zipfile.ZipFile(remote) as whole,
        atomic_path(path) as draft,
        zipfile.ZipFile(draft, "w") as part,
    ):
        wanted = [entry for entry in whole.infolist() if _ANNOTATIONS.search(entry.filename)]
        if not wanted or sum(entry.file_size for entry in wanted) > MAX_BYTES:
            raise ValueError(f"its zip has no benchmark_json/, or more than {MAX_BYTES >> 20} MB in it")
        for entry in wanted:
            part.writestr(entry.filename, whole.read(entry))
    return Download(path, url, revision, None)


def _from_hub(folder: Path) -> Download:
    hub, file, revision, url = _zip_on_hub()
    name, published = file.rfilename, file.lfs
    # A killed download leaves gigabytes, which the library neither resumes nor deletes.
    for left in folder.rglob("*.incomplete"):
        left.unlink()
    if not (folder / name).exists():
        require_space(folder, file.size or 0)
    path = hub.hf_hub_download(
        EMOBENCH_M_DATASET, name, repo_type="dataset", revision=revision, local_dir=folder
    )
    return _checked(Path(path), url, revision, published.sha256 if published else None)


def _checked(path: Path, url: str, revision: str, published_sha256: str | None) -> Download:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if published_sha256 not in (None, sha256):
        path.unlink()
        raise ValueError("the file's hash is not the published one, so it was deleted")
    if not zipfile.is_zipfile(path):
        path.unlink()
        raise ValueError("what arrived is not a whole zip, so it was deleted")
    return Download(path, url, revision, sha256)


def _host(variable: str, default: str) -> str:
    url = os.environ.get(variable, "").strip() or default
    # The address is recorded in the home, so it may hold no password.
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w./%~-]*)?", url, re.ASCII):
        raise InputError(f"{variable} is not an address. Give it in the form {default}, with no password.")
    return url.rstrip("/")


_SOURCES: dict[str, tuple[Callable[[Path], Download], str]] = {
    "emobench-m": (_from_hub, _EMOBENCH_M_PAGE),
    "emotionbench": (partial(_from_github, EMOTIONBENCH_REPOSITORY, EMOTIONBENCH_COMMIT), _EMOTIONBENCH_PAGE),
    "emobench-acl": (partial(_from_github, EMOBENCH_ACL_REPOSITORY, EMOBENCH_ACL_COMMIT), _EMOBENCH_ACL_PAGE),
    "eq-bench": (partial(_from_github, EQ_BENCH_REPOSITORY, EQ_BENCH_COMMIT), _EQ_BENCH_PAGE),
    "emotion-wheels": (_wheels_from_github, _WHEELS_PAGE),
}
