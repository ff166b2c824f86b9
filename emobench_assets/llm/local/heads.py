"""What a classifier's configuration says it answers, and how its labels meet a dataset's. Needs no weights."""

import difflib
import json
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Form
from emobench_assets.llm.spec import ModelSpec

_ARCHITECTURES = ("ForSequenceClassification", "ForAudioClassification")
_CHAT_SETTINGS = (
    *("temperature", "max_tokens", "constrained", "top_p", "top_k", "reasoning_effort"),
    *("chat_template_kwargs", "prompt", "system", "votes", "label_order", "induce"),
)


def is_classifier(config: Mapping[str, Any]) -> bool:
    return any(str(name).endswith(_ARCHITECTURES) for name in config.get("architectures") or ())


@dataclass(frozen=True)
class Head:
    """A classifier's last layer."""

    config: Mapping[str, Any]

    @property
    def labels(self) -> list[str]:
        """In the order of the logits. transformers saves no names where they are its defaults."""
        names = self.config.get("id2label") or {
            number: f"LABEL_{number}" for number in range(self.config.get("num_labels", 2))
        }
        return [str(names[number]) for number in sorted(names, key=int)]

    @property
    def is_multi_label(self) -> bool:
        return self.config.get("problem_type") == "multi_label_classification"

    @property
    def takes_sound(self) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES

        return self.config.get("model_type") in MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES

    def check(self, spec: ModelSpec) -> None:
        for name in filter(spec.is_given, _CHAT_SETTINGS):
            raise InputError(f"{spec.name}: {name} would have no effect on a classifier. Leave it out.")
        self._label_map(spec)
        if spec.modalities and "audio" not in spec.modalities and self.takes_sound:
            raise InputError(
                f"{spec.name} classifies sound, and this run would send it none. Name a dataset whose clips have"
                " sound, and leave --modalities out or give --modalities text,audio."
            )

    def targets(self, spec: ModelSpec, subject: str, labels: Form | None) -> list[str | None]:
        """The subject's label for each of the model's; None for one that is left out."""
        if labels is None or len(labels.slots) != 1:
            raise InputError(
                f"{spec.name} is a classifier, which chooses from one fixed list of labels, and {subject} asks for"
                " something else. Name other datasets with --dataset, or use a chat model."
            )
        options, renamed = labels.slots[0].options, self._label_map(spec)
        kept = [label for label in self.labels if renamed.get(label, label) is not None]
        found = {
            label: _find(renamed.get(label) or label, options) or _find(label, options) for label in kept
        }
        if all(found.values()) and (renamed or set(found.values()) == set(options)):
            return [found.get(label) for label in self.labels]

        strays = [name for label in kept if not found[label] and (name := renamed.get(label))]
        example = dict(renamed)
        for label in (label for label in found if not found[label]):
            nearest = difflib.get_close_matches((renamed.get(label) or label).casefold(), options, 1)
            example[label] = nearest[0] if nearest else "?"
        # Any map accepts a dataset with labels that the model lacks.
        text = json.dumps(example or found, ensure_ascii=False)
        raise InputError(
            f"{spec.name}: its labels do not match those of {subject}.\n"
            f"  The model has: {', '.join(self.labels)}\n"
            f"  The data has:  {', '.join(options)}\n"
            f"{''.join(f'The map has {name}, which the data lacks. ' for name in strays)}"
            "Say which of the data's labels each of the model's means, or null to leave one out. In this example,"
            f" fill in each ? and check the other pairs:\n  --label-map {shlex.quote(text)}\n"
            f"or in the model's entry in emobench.yaml:\n  label_map: {text}"
        )

    def _label_map(self, spec: ModelSpec) -> dict[str, str | None]:
        """Keyed by the labels as the model spells them."""
        renamed: dict[str, str | None] = {}
        for name, target in spec.label_map.items():
            if (label := _find(name, self.labels)) is None:
                raise InputError(
                    f'{spec.name}: label_map names "{name}", which is not one of the model\'s labels.'
                    f" Choose from: {', '.join(self.labels)}."
                )
            if not isinstance(target, str | None):
                raise InputError(
                    f'{spec.name}: label_map gives {json.dumps(target)} for "{name}". Give a label in quotes,'
                    " or null to leave it out."
                )
            renamed[label] = target
        if all(renamed.get(label, label) is None for label in self.labels):
            raise InputError(f"{spec.name}: label_map leaves out every label. Keep at least one.")
        return renamed


def _find(name: str, labels: Collection[str]) -> str | None:
    """The label of that name, else one that differs only in case or in its use of "_", "-" and spaces."""

    def key(label: str) -> str:
        return re.sub("[_-]", " ", label.casefold())

    return name if name in labels else next((label for label in labels if key(label) == key(name)), None)
