"""The device and precision that a model runs with, and the device's memory."""

import gc
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import torch

from emobench_assets.errors import InputError, is_installed

_CPU_BFLOAT16 = ("avx512_bf16", "amx_bf16", "bf16")


def choose_device(name: str) -> torch.device:
    """CUDA, else MPS, else the CPU for "auto"; otherwise the named device, if this machine has it."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    present = [
        *(["cuda", *gpus] if gpus else []),
        *(["mps"] if torch.backends.mps.is_available() else []),
        "cpu",
    ]
    if name != "auto" and name not in present:
        raise InputError(f'device: this machine has no "{name}". Choose from: auto, {", ".join(present)}.')
    return torch.device(present[0] if name == "auto" else name)


def choose_precision(name: str, device: torch.device) -> str:
    """For "auto", bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _CPU_BFLOAT16))
    return "bfloat16" if native else "float32"


def in_float32(logits: torch.Tensor) -> torch.Tensor:
    """Raises if they overflowed in a lower precision."""
    scores = logits.float()
    if not scores.amax() < torch.inf:
        raise FloatingPointError("its scores overflowed; set precision to bfloat16 or float32")
    return scores


def device_map(device: torch.device) -> str | None:
    """What accelerate places the weights by, if it is there. "cuda" with no number spreads them over all GPUs."""
    if not is_installed("accelerate"):
        return None
    return "auto" if str(device) == "cuda" and torch.cuda.device_count() > 1 else str(device)


def offloaded(placed: Mapping[str, object], device: torch.device) -> dict[str, int]:
    """How many parts of a model found no room on its device, by where they are kept."""
    return dict(
        Counter(str(place) for place in placed.values() if str(place) in {"cpu", "disk"} - {device.type})
    )


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has a class for it: MPS and the CPU's allocator raise a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        phrase in str(error) for phrase in ("out of memory", "can't allocate memory", "_ALLOC_FAILED")
    )


def is_device_fault(error: BaseException) -> bool:
    """Whether the device itself failed, after which it refuses all further work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)


def release_memory() -> None:
    """Give back to the device what nothing refers to any more."""
    gc.collect()
    if torch.cuda.is_available():
        # A device that has failed raises its error again at every call.
        with suppress(torch.AcceleratorError):
            torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
