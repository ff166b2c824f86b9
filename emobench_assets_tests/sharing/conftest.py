import shutil

import pytest

from emobench_assets_tests.sharing.homes import answer


@pytest.fixture
def lab(lab, user):
    """With six samples of MOSI, and a server that also judges."""
    lab.server.answer = answer
    user.add_dataset()
    return lab


@pytest.fixture
def restore(lab, tmp_path):
    """The first call keeps the home as it is, and each later one puts that back."""

    def restore():
        if (kept := tmp_path / "kept").exists():
            shutil.rmtree(lab.home.root)
            shutil.copytree(kept, lab.home.root)
        else:
            shutil.copytree(lab.home.root, kept)

    return restore
