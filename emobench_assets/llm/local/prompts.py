"""Messages and their media as a model's inputs, through its own processor and chat template."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
import torch
from transformers import ASTFeatureExtractor, Gemma3nAudioFeatureExtractor, WhisperFeatureExtractor
from transformers.video_utils import VideoMetadata

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Message
from emobench_assets.llm.local.families import chunk_settings, fit_processor, is_omni, pads_sound
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import Frames, Part, Sound

_MARK = "emobench-probe"
_OURS = {"messages", "add_generation_prompt"}


def template_variables(processor: Any, spec: ModelSpec) -> dict[str, Any]:
    """Those that the entry sets. A template passes over any that it does not read, so these are refused."""
    variables = dict(spec.chat_template_kwargs)
    if spec.reasoning_effort and variables.setdefault("reasoning_effort", spec.reasoning_effort) != (
        spec.reasoning_effort
    ):
        raise InputError(f"{spec.name}: reasoning_effort is also in chat_template_kwargs. Give only one.")
    words = set(re.findall(r"\w+", template_text(processor))) - _OURS if variables else set()
    for name in sorted(variables.keys() - words):
        near = difflib.get_close_matches(name, words, 1, cutoff=0.75)
        raise InputError(
            f'{spec.name}: its chat template has no variable "{name}", so that would have no effect. '
            + (f'Did you mean "{near[0]}"?' if near else "Leave it out.")
        )
    return variables


def template_text(processor: Any) -> str:
    template = processor.chat_template
    return str(template["default"] if isinstance(template, dict) else template)


class Template:
    def __init__(self, processor: Any, variables: Mapping[str, Any], model: str) -> None:
        self._processor, self.variables = processor, variables
        question = Message("user", "?")
        self._has_system = _MARK in self._probe(Message("system", _MARK), question, prompt=True)
        self.ending = self._probe(question, prompt=True)
        """A short prompt, which ends as every prompt does."""
        if not self.ending:
            given = f" with {dict(variables)}" if variables else ""
            raise InputError(f'Model "{model}": its chat template fails on a plain question{given}.')
        self.opening = _opening(self.ending, self._probe(question, Message("assistant", _MARK), prompt=False))
        """What stands between a prompt and an answer given without reasoning, such as a space."""

    def fitted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """For a template that refuses or drops the system turn, its text opens the turn after it."""
        if self._has_system or len(messages) < 2 or messages[0].role != "system":
            return messages
        system, first, *rest = messages
        return [replace(first, content=f"{system.content}\n\n{first.content}"), *rest]

    def turn(self, message: Message, blocks: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
        """A tokenizer's template takes a text, and a processor's a list of blocks."""
        if not hasattr(self._processor, "tokenizer"):
            return {"role": message.role, "content": message.content}
        return {"role": message.role, "content": [*blocks, {"type": "text", "text": message.content}]}

    def _probe(self, *messages: Message, prompt: bool) -> str:
        try:
            return str(
                self._processor.apply_chat_template(
                    list(map(self.turn, messages)),
                    add_generation_prompt=prompt,
                    tokenize=False,
                    **self.variables,
                )
            )
        except (jinja2.TemplateError, TypeError):
            return ""


def _opening(prompt: str, answered: str) -> str:
    if answered.startswith(prompt) and _MARK in answered:
        return answered[len(prompt) : answered.index(_MARK)]
    return "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else ""


# VideoMetadata gives times only as frame numbers over a rate, and a clip's rate may vary.
_TICKS_A_SECOND = 1000
# A sound's last few milliseconds fill no window of their own.
_UNHEARD_SECONDS = 0.05
_AST_WINDOWS_A_SECOND = 100
# A transcript that spells "<image>" or "<|im_end|>" stays text.
_AS_INPUTS = {
    "add_generation_prompt": True,
    "tokenize": True,
    "return_dict": True,
    "return_tensors": "pt",
    "sanitize_control_tokens": True,
}


class Prompter:
    """A processor, or a text model's tokenizer."""

    def __init__(self, processor: Any, template: Template, config: Any, frame_size: int) -> None:
        self._processor, self._template = processor, template
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._has_video = hasattr(processor, "video_processor")
        self._is_omni, self._pads_sound = is_omni(config), pads_sound(config)
        self._chunks = chunk_settings(config)
        fit_processor(processor, config, frame_size)

    def encode(self, messages: Sequence[Message]) -> dict[str, Any]:
        """The model's inputs for one conversation, as a batch of one."""
        messages = self._template.fitted(messages)
        parts = [part for message in messages for part in message.media]
        match parts:
            case [Frames() as frames, Sound() as sound] if self._is_omni:
                return self._interleaved(messages, frames, sound)
        options = (
            {} if self._processor is self.tokenizer else {"processor_kwargs": self._media_options(parts)}
        )
        turns = [
            self._template.turn(m, [b for part in m.media for b in self._blocks(part)]) for m in messages
        ]
        return dict(
            self._processor.apply_chat_template(turns, **_AS_INPUTS, **options, **self._template.variables)
        )

    def sound_cut(self, parts: Sequence[Part], inputs: Mapping[str, Any]) -> dict[str, Any]:
        sounds = [part for part in parts if isinstance(part, Sound)]
        return sound_cut(self._extractor, sounds, inputs) if sounds else {}

    def _interleaved(self, messages: Sequence[Message], frames: Frames, sound: Sound) -> dict[str, Any]:
        """A chat template takes a clip's own sound only from a file, so the clip's tokens are put in afterwards."""
        processor = self._processor
        turns = [self._template.turn(m, [{"type": "video"}] if m.media else []) for m in messages]
        [tokens] = self.tokenizer.apply_chat_template(
            turns, chat_template=template_text(processor), **_AS_INPUTS, **self._template.variables
        )["input_ids"]
        clip = processor(
            text=processor.video_token,
            videos=[self._video(frames)],
            audio=[self._waveform(sound)],
            audio_from_video_indices=[0],
            load_audio_from_video=True,
            add_special_tokens=False,
            return_tensors="pt",
            **self._chunks,
            **self._media_options([frames, sound]),
        )
        place = tokens.tolist().index(processor.video_token_id)
        whole = torch.cat([tokens[:place], clip["input_ids"][0], tokens[place + 1 :]])
        return {**clip, "input_ids": whole[None], "use_audio_in_video": True}

    def _blocks(self, part: Part) -> list[dict[str, Any]]:
        if isinstance(part, Sound):
            return [{"type": "audio", "audio": self._waveform(part)}]
        if not isinstance(part, Frames):
            raise ValueError("a local model takes frames and sound, not an encoded clip")
        if self._has_video:
            return [{"type": "video", "video": self._video(part)}]
        return [{"type": "image", "image": image} for image in part.images]

    def _video(self, frames: Frames) -> Any:
        # Where frames are encoded in pairs, a processor repeats an odd last one, but Qwen3-VL's refuses a lone one.
        lacking = getattr(self._processor.video_processor, "temporal_patch_size", 1) - len(frames.images)
        return np.stack([np.asarray(image) for image in (*frames.images, *frames.images[-1:] * lacking)])

    def _media_options(self, parts: Sequence[Part]) -> dict[str, Any]:
        return self._picture_options(parts) | self._sound_options(parts)

    def _sound_options(self, parts: Sequence[Part]) -> dict[str, Any]:
        seconds = [len(part.samples) / part.rate for part in parts if isinstance(part, Sound)]
        if not (seconds and self._pads_sound):
            return {}
        # The processor pads whatever `padding` says. One window of silence leaves the last features as they were.
        extractor = self._extractor
        hops = math.ceil((max(seconds) * extractor.sampling_rate + extractor.n_fft) / extractor.hop_length)
        return {"audio_kwargs": {"max_length": min(hops * extractor.hop_length, extractor.n_samples)}}

    def _picture_options(self, parts: Sequence[Part]) -> dict[str, Any]:
        clips = [part for part in parts if isinstance(part, Frames)]
        if clips and self._has_video:
            # An Omni processor reads no times from the metadata, and would assume one or two frames a second.
            rate = {"fps": len(clips[0].images) / clips[0].duration} if self._is_omni else {}
            return {"do_sample_frames": False, "video_metadata": [_metadata(clip) for clip in clips], **rate}
        if clips and getattr(self._processor.image_processor, "do_image_splitting", False):
            # It would enlarge each frame and cut it into as many as 17 tiles.
            return {"do_image_splitting": False}
        return {}

    @property
    def _extractor(self) -> Any:
        return getattr(self._processor, "audio_processor", None) or self._processor.feature_extractor

    def _waveform(self, sound: Sound) -> Any:
        return waveform(sound, self._extractor.sampling_rate)


def waveform(sound: Sound, rate: int) -> Any:
    samples = sound.samples.astype(np.float32) / 32768
    if rate == sound.rate:
        return samples

    from scipy.signal import resample_poly

    return resample_poly(samples, rate, sound.rate)


def sound_cut(extractor: Any, sounds: Sequence[Sound], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """What to record if the extractor kept only the start of the sound, as it does without a word."""
    if isinstance(extractor, WhisperFeatureExtractor | Gemma3nAudioFeatureExtractor):
        windows = inputs["input_features"].numel() / extractor.feature_size
        kept = windows * extractor.hop_length / extractor.sampling_rate
    elif isinstance(extractor, ASTFeatureExtractor):
        kept = extractor.max_length / _AST_WINDOWS_A_SECOND
    else:
        return {}
    seconds = sum(len(sound.samples) / sound.rate for sound in sounds)
    return {"sound_seconds": round(kept, 1), "sound_cut": True} if seconds > kept + _UNHEARD_SECONDS else {}


def _metadata(clip: Frames) -> VideoMetadata:
    return VideoMetadata(
        total_num_frames=max(round(clip.duration * _TICKS_A_SECOND), len(clip.images)),
        fps=_TICKS_A_SECOND,
        width=clip.images[0].width,
        height=clip.images[0].height,
        duration=clip.duration,
        frames_indices=[round(time * _TICKS_A_SECOND) for time in clip.times],
    )
