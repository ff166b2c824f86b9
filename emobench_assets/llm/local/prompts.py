"""Messages and their media as a model's inputs, through its own processor and chat template."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
import scipy
from transformers import WhisperFeatureExtractor
from transformers.video_utils import VideoMetadata

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Message
from emobench_assets.media.parts import Frames, Part, Sound

_MARK = "emobench-probe"
# VideoMetadata gives times only as frame numbers over a rate, and a clip's rate may vary.
_TICKS_A_SECOND = 1000


class Prompter:
    """A processor, or a text model's tokenizer, with what its chat template was found to do."""

    def __init__(self, processor: Any, config: Any, frame_size: int) -> None:
        self._processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._has_video = hasattr(processor, "video_processor")
        if config.model_type == "smolvlm":
            _fit_tiles(processor, config, frame_size)
        question = Message("user", "?")
        self._has_system = _MARK in self._probe(Message("system", _MARK), question, prompt=True)
        self.ending = self._probe(question, prompt=True)
        """A short prompt, which ends as every prompt does."""
        if not self.ending:
            raise InputError(f'Model "{config.name_or_path}": its chat template fails on a plain question.')
        self.opening = _opening(self.ending, self._probe(question, Message("assistant", _MARK), prompt=False))
        """What stands between a prompt and an answer given without reasoning, such as a space."""

    def encode(self, messages: Sequence[Message]) -> dict[str, Any]:
        """The model's inputs for one conversation, as a batch of one."""
        options: dict[str, Any] = {}
        if self._processor is not self.tokenizer:
            options["processor_kwargs"] = self._media_options([p for m in messages for p in m.media])
        inputs = self._processor.apply_chat_template(
            self._turns(messages if self._has_system else _without_system(messages)),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            # A transcript that spells "<image>" or "<|im_end|>" stays text.
            sanitize_control_tokens=True,
            **options,
        )
        return dict(inputs)

    def sound_cut(self, parts: Sequence[Part], inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What to record if the processor kept only the start of the sound, as it does without a word."""
        seconds = sum(len(part.samples) / part.rate for part in parts if isinstance(part, Sound))
        if not seconds or not isinstance(self._extractor, WhisperFeatureExtractor):
            return {}
        extractor: Any = self._extractor
        windows = inputs["input_features"].numel() / extractor.feature_size
        hop = extractor.hop_length / extractor.sampling_rate
        return (
            {"sound_seconds": round(windows * hop, 2), "sound_cut": True}
            if seconds > (windows + 1) * hop
            else {}
        )

    def _probe(self, *messages: Message, prompt: bool) -> str:
        try:
            turns = self._turns(messages)
            return str(
                self._processor.apply_chat_template(turns, add_generation_prompt=prompt, tokenize=False)
            )
        except (jinja2.TemplateError, TypeError):
            return ""

    def _turns(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        if self._processor is self.tokenizer:
            return [{"role": message.role, "content": message.content} for message in messages]
        return [
            {
                "role": message.role,
                "content": [
                    *(block for part in message.media for block in self._blocks(part)),
                    {"type": "text", "text": message.content},
                ],
            }
            for message in messages
        ]

    def _blocks(self, part: Part) -> list[dict[str, Any]]:
        if isinstance(part, Sound):
            return [{"type": "audio", "audio": self._waveform(part)}]
        if not isinstance(part, Frames):
            raise ValueError("a local model takes frames and sound, not an encoded clip")
        if self._has_video:
            return [{"type": "video", "video": np.stack([np.asarray(image) for image in part.images])}]
        return [{"type": "image", "image": image} for image in part.images]

    def _media_options(self, parts: Sequence[Part]) -> dict[str, Any]:
        clips = [part for part in parts if isinstance(part, Frames)]
        if clips and self._has_video:
            return {"do_sample_frames": False, "video_metadata": [_metadata(clip) for clip in clips]}
        if clips and getattr(self._processor.image_processor, "do_image_splitting", False):
            # It would enlarge each frame and cut it into as many as 17 tiles.
            return {"do_image_splitting": False}
        return {}

    @property
    def _extractor(self) -> Any:
        return getattr(self._processor, "audio_processor", None) or self._processor.feature_extractor

    def _waveform(self, sound: Sound) -> Any:
        waveform = sound.samples.astype(np.float32) / 32768
        if self._extractor.sampling_rate == sound.rate:
            return waveform
        return scipy.signal.resample_poly(waveform, self._extractor.sampling_rate, sound.rate)


def _opening(prompt: str, answered: str) -> str:
    if answered.startswith(prompt) and _MARK in answered:
        return answered[len(prompt) : answered.index(_MARK)]
    return "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else ""


def _without_system(messages: Sequence[Message]) -> Sequence[Message]:
    """For a template that refuses or drops the system turn: its text opens the turn after it."""
    if len(messages) < 2 or messages[0].role != "system":
        return messages
    system, first, *rest = messages
    return [replace(first, content=f"{system.content}\n\n{first.content}"), *rest]


def _metadata(clip: Frames) -> VideoMetadata:
    return VideoMetadata(
        total_num_frames=max(round(clip.duration * _TICKS_A_SECOND), len(clip.images)),
        fps=_TICKS_A_SECOND,
        width=clip.images[0].width,
        height=clip.images[0].height,
        duration=clip.duration,
        frames_indices=[round(time * _TICKS_A_SECOND) for time in clip.times],
    )


def _fit_tiles(processor: Any, config: Any, frame_size: int) -> None:
    """SmolVLM would enlarge any frame to 2,048 pixels, then shrink it to a tile of fixed size and cost."""
    cell = config.vision_config.patch_size * config.scale_factor
    video = processor.video_processor
    cells = min(math.ceil(frame_size / cell), video.max_image_size["longest_edge"] // cell)
    video.size = {"height": cells * cell, "width": cells * cell}
    video.max_image_size = {"longest_edge": cells * cell}
    processor.image_seq_len = cells**2
