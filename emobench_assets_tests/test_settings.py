import pytest

from emobench_assets.errors import InputError
from emobench_assets.settings import check_name, load_settings
from emobench_assets.store.home import Home

ENTRY = "models:\n  - name: m\n    platform: openai\n"


def load(text, encoding="utf-8"):
    home = Home.open(create=True)
    home.settings.write_bytes(text.encode(encoding))
    return load_settings(home)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_way_of_saving_gives_the_same_settings(encoding):
    assert load(ENTRY.replace("m\n", "café\n", 1).replace("\n", "\r\n"), encoding).model_names == ["café"]


def test_a_new_home_has_valid_empty_settings():
    assert load_settings(Home.open(create=True)).models == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "models:\n  - name: m\n    platfrom: openai\n",
            r'line 3: "platfrom" is not a setting. Did you mean "platform"',
        ),
        ("model:\n  - name: m\n", r'line 1: .*Did you mean "models"'),
        ("models:\n  - name: m\n", r'line 2: "platform" is missing'),
        (ENTRY + "    frames: 0\n", r"line 4: frames"),
        ("bertscore: {precision: int8}\n", 'line 1: precision cannot be "int8"'),
        (ENTRY + "    modalities: [text, vidoe]\n", r'line 4: .*Did you mean "video"'),
        (ENTRY + "models: []\n", r'line 4: "models" is given twice'),
        (ENTRY + "    base_url: http://me:secret@host/v1\n", "holds a password"),
        (ENTRY + "    base_url: http://host/v1?api-version=1&API-Key=secret\n", "holds a password or key"),
        ("schedules:\n  - {name: inbox, cron: '* * * * *'}\n", 'a sensor is named "inbox"'),
        ("schedules:\n  - {name: s, cron: '* * * * *', datasets: [MLED]}\n", 'Did you mean "MELD"'),
        ("models:\n\t- name: m\n", "line 2"),
        ("- m\n", "top level"),
        ("[" * 5000, "not YAML"),
        ("schedules:\n  - {name: s, cron: '* * * * *', timezone: Mars}\n", "line 2: .*no time zone"),
        (ENTRY + "schedules:\n  - {name: s, cron: '* * * * *', models: [mm]}\n", 'Did you mean "m"'),
    ],
)
def test_bad_settings_are_refused_with_place_and_cause(text, message):
    with pytest.raises(InputError, match=f"emobench.yaml.*{message}"):
        load(text)


@pytest.mark.parametrize("text", [ENTRY + "    api_key: sk-secret\n", ENTRY + "    api_key: 'sk-secret\n"])
def test_a_key_pasted_into_the_file_is_not_repeated(text):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert "sk-secret" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a|b", "a...b", "", " a", "a\nb", "x" * 201])
def test_a_name_that_dagster_would_lose_is_refused(name):
    with pytest.raises(InputError, match="cannot name a model"):
        check_name(name)
