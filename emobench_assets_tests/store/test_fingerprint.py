"""What lets a command skip the graph, and what ends that."""

import pytest

from emobench_assets.store.fingerprint import fingerprint, is_fresh, mark_fresh
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.tables import publish
from emobench_assets_tests.support.user import MODEL


def grow_a_file(user, lab):
    with next(user.home.glob("journal/**/*.jsonl")).open("a") as file:
        file.write("\n")


CHANGES = {
    "a reply": lambda user, lab: lab.ask(),
    "a longer journal file": grow_a_file,
    "a removed model": lambda user, lab: lab.journal.remove(MODEL),
    "data": lambda user, lab: user.add_dataset(size=2, says="Word"),
    "settings": lambda user, lab: user.configure(models=[entry(lab.server)], judge=entry(lab.server, "j")),
    "another snapshot": lambda user, lab: publish(lab.home, {}),
    "no snapshot": lambda user, lab: lab.home.snapshot.unlink(),
}


@pytest.fixture(autouse=True)
def _fresh(user, lab):
    user.add_dataset(size=2)
    lab.ask(limit=1)
    publish(lab.home, {})
    assert not is_fresh(lab.home)
    mark_fresh(lab.home, fingerprint(lab.home))


@pytest.mark.parametrize("change", CHANGES)
def test_a_home_is_fresh_until_something_that_the_tables_show_changes(user, lab, change):
    assert lab.ask(limit=1, max_workers=2) == 0
    assert is_fresh(lab.home)
    CHANGES[change](user, lab)
    assert not is_fresh(lab.home)


def test_a_reply_that_arrives_while_the_tables_are_made_leaves_them_stale(lab):
    taken = fingerprint(lab.home)
    lab.ask()
    mark_fresh(lab.home, taken)
    assert not is_fresh(lab.home)
