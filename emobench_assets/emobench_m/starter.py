"""The starter data: model-written samples with generated clips. It measures nothing."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from emobench_assets.emobench_m.datasets import DATASETS, clips_folder
from emobench_assets.emobench_m.layout import ANNOTATIONS_FOLDER, CLIPS_FOLDER, VIDEO_MARKER
from emobench_assets.files.writing import write_json, write_text
from emobench_assets.media.synthetic import write_clip
from emobench_assets.samples.datasets import Dataset
from emobench_assets.store.table import STARTER_NOTE


def write_starter(folder: Path) -> None:
    """Three samples for each dataset, in EmoBench-M's layout. Every clip differs from the others."""
    starter = json.loads(files(__package__).joinpath("starter.json").read_text(encoding="utf-8"))
    clips = 0
    for name, entry in starter["datasets"].items():
        dataset, records = DATASETS[name], []
        for number, sample in enumerate(entry["samples"]):
            clip = f"videos/{name}/starter-{number}.mp4"
            color = (clips * 67 % 256, clips * 131 % 256, clips * 197 % 256)
            write_clip(
                folder / CLIPS_FOLDER / clips_folder(dataset) / clip, color=color, tone=220.0 + 20 * clips
            )
            clips += 1
            turns = {"human": _prompt(dataset, entry["question"], sample), "gpt": sample["gold"]}
            conversations = [{"from": speaker, "value": value} for speaker, value in turns.items()]
            records.append({"id": str(number), "video": clip, "conversations": conversations})
        write_json(folder / ANNOTATIONS_FOLDER / f"{name}.json", records)
    write_text(folder / "README.txt", STARTER_NOTE + "\n")


def _prompt(dataset: Dataset, question: str, sample: dict[str, Any]) -> str:
    transcript = f'The speaker says: "{sample["says"]}"\n' if "says" in sample else ""
    how = dataset.task.instructions or 'Answer in one sentence that begins "The audience laughed because".'
    return f"{VIDEO_MARKER}\n{transcript}{question} {how}"
