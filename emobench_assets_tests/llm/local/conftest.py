from functools import cache

import pytest
import torch

from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.families import FAMILIES


@pytest.fixture(autouse=True)
def _one_thread(request):
    """Threads only wait for each other on a tiny model, and for long when other tests hold the cores."""
    before = torch.get_num_threads()
    if not request.node.get_closest_marker("slow"):
        torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return tiny.text_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def smolvlm(tmp_path_factory):
    return tiny.smolvlm(tmp_path_factory.mktemp("smolvlm"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return cache(lambda family: FAMILIES[family](tmp_path_factory.mktemp("family")))


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Clips that differ in color, shape, length and tone. The last has one frame and no sound."""
    folder = tmp_path_factory.mktemp("clips")
    kinds = [
        {"color": (230, 20, 20), "size": (128, 96), "tone": 220.0},
        {"color": (20, 20, 230), "size": (64, 96), "tone": 3000.0, "seconds": 1.5},
        {"color": (20, 230, 20), "size": (128, 96), "tone": 900.0},
        {"color": (250, 250, 250), "size": (96, 96), "tone": None, "seconds": 0.125},
    ]
    for number, kind in enumerate(kinds):
        write_clip(folder / f"{number}.mp4", **kind)
    return sorted(folder.iterdir())


@pytest.fixture
def on_model_call():
    """Registers a function of (model, inputs) that runs after each pass through any whole model."""
    handles = []

    def register(function):
        def hook(module, _args, inputs, _output):
            if hasattr(module, "generate"):
                function(module, inputs)

        handles.append(torch.nn.modules.module.register_module_forward_hook(hook, with_kwargs=True))

    yield register
    for handle in handles:
        handle.remove()


@pytest.fixture
def model_inputs(on_model_call):
    """The inputs of each pass through a model, in order."""
    calls = []
    on_model_call(lambda _, inputs: calls.append(inputs))
    return calls
