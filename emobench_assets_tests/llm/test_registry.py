import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from emobench_assets.errors import InputError
from emobench_assets.llm.base import BatchChat, LLMChat
from emobench_assets.llm.registry import check_ready, platform_class, platform_names, resolve_modalities
from emobench_assets.llm.spec import ModelSpec
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.llm.asking import KEY, Run


def manual(language, page="python.md"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder that holds the manual's example."""
    (tmp_path / "my_platform.py").write_text(manual("python")[-1])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_platform", None)


def test_the_manuals_platform_runs_from_its_configuration(folder):
    config = yaml.safe_load(manual("yaml")[-1])
    (entry,) = config["models"]
    cls = platform_class(entry["platform"], config["platforms"], search=folder)
    assert Run(cls, name=entry["name"]).one().text == "echo-1 heard: question 0"
    assert platform_class("my_platform:EchoChat") is cls


def test_the_manuals_platform_runs_from_its_entry_point(folder, monkeypatch):
    ((group, points),) = tomllib.loads(manual("toml")[0])["project"]["entry-points"].items()
    installed = folder / "my_platform-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: my-platform\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nmine = {points['mine']}\n")
    monkeypatch.syspath_prepend(folder)
    assert "mine" in platform_names({})
    assert Run(platform_class("mine")).one().text == "model-1 heard: question 0"


def test_the_manuals_models_are_valid(monkeypatch):
    for name in ("OPENAI_API_KEY", "LAB_SERVER_KEY"):
        monkeypatch.setenv(name, KEY)
    specs = [ModelSpec(**entry) for entry in yaml.safe_load(manual("yaml", "models.md")[0])["models"]]
    assert [check_ready(platform_class(spec.platform), spec) for spec in specs] == [None, None]


def test_a_constructor_need_not_take_the_spec():
    class Plain(LLMChat):
        def __init__(self, model_name):
            self.name = model_name

        def chat(self, messages):
            return [self.name]

    assert Run(Plain).one().text == "model-1"


def test_a_constructor_that_fails_is_reported_without_its_key(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)

    class Broken(LLMChat):
        def __init__(self, model_name, **kwargs):
            raise ValueError(KEY)

    with pytest.raises(InputError, match=r"Broken could not be started. ValueError: \[redacted\]") as error:
        Run(Broken).one()
    assert error.value.__context__ is None


@pytest.mark.parametrize(
    ("name", "custom", "message"),
    [
        ("opnai", {}, 'Did you mean "openai"'),
        ("openai", {"openai": "a:B"}, "is built in"),
        ("mine", {"mine": "no_such_module:Chat"}, "No module named 'no_such_module'"),
        ("json:Chat", {}, "no attribute 'Chat'"),
        ("json:JSONDecoder", {}, "must subclass"),
        ("emobench_assets.llm.base:LLMChat", {}, "needs a method chat"),
    ],
)
def test_a_platform_that_cannot_be_used_is_explained(name, custom, message):
    with pytest.raises(InputError, match=message):
        platform_class(name, custom)


def test_finding_platforms_imports_no_sdk():
    code = (
        "import sys, emobench_assets.llm.runner, emobench_assets.llm.registry as r\n"
        "[r.platform_class(name) for name in r.BUILT_IN]\n"
        "print({'openai', 'anthropic', 'google.genai', 'genai_prices', 'torch', 'av'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "set()"


def test_named_modalities_gain_text_and_are_put_in_order():
    assert Run("openai", modalities=("audio", "video", "audio")).spec.modalities == ("text", "video", "audio")


def test_a_model_loaded_here_is_sent_only_what_it_takes():
    class TextModel(BatchChat):
        takes = ("text", "video", "audio")

        @classmethod
        def modalities(cls, spec):
            return ("text",)

    with pytest.raises(InputError, match="cannot send video"):
        resolve_modalities(TextModel, ModelSpec(name="m", platform="local", modalities=("video",)))


@pytest.mark.parametrize(
    ("platform", "settings", "message"),
    [
        ("togetherai", {}, "Set TOGETHER_API_KEY or TOGETHERAI_API_KEY"),
        ("openkey", {}, "--base-url"),
        ("openkey", {"base_url": "localhost:8000"}, "not an address like"),
        ("openkey", {"base_url": "http://me:pa/ss@localhost"}, "not an address like"),
        ("openkey", {"base_url": "http://[::1"}, "not an address like"),
        ("openkey", {"base_url": "http://localhost", "api_key_env": "LAB_KEY"}, "Set LAB_KEY"),
        ("openai", {"api_key_env": KEY}, "not the key itself"),
        ("openai", {"api_key_env": "gsk_" + "aB3" * 12}, "not the key itself"),
        ("openai", {"api_key_env": "PASTED"}, "a character that no key has"),
        ("openai", {"precision": "float16"}, "precision would have no effect"),
        ("openai", {"video_url": True}, "video_url would have no effect"),
        ("gemini", {"frame_size": 256}, "frame_size would have no effect"),
        ("deepinfra", {"modalities": ("audio",)}, "cannot send audio"),
        ("anthropic", {"modalities": ("audio",)}, "cannot send audio"),
        ("anthropic", {"frames": 101}, "at most 100 pictures"),
        ("anthropic", {"frames": 21, "frame_size": 2001}, "at most 20"),
        ("anthropic", {"temperature": 1.5}, "from 0 to 1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_call(platform, settings, message, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("PASTED", "“sk-1”")
    with pytest.raises(InputError, match=message) as error:
        check_ready(platform_class(platform), ModelSpec(name="m", platform=platform, **settings))
    assert KEY not in str(error.value)


def test_a_local_model_is_not_filed_under_a_setting_that_it_ignores(tmp_path):
    (tmp_path / "config.json").write_text('{"vision_config": {"patch_size": 16}}')
    with pytest.raises(InputError, match="video_url would have no effect"):
        check_ready(platform_class("local"), ModelSpec(name=str(tmp_path), platform="local", video_url=True))
