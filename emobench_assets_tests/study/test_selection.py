import math

import pytest

from emobench_assets.errors import InputError
from emobench_assets.study.selection import Selection


@pytest.mark.parametrize(
    ("chosen", "control", "target", "shuffled"),
    [
        ({}, 50, 10, True),
        ({"repeat": 3}, 3, 3, True),
        ({"repeat": 2, "controls": 10, "shuffle": False}, 10, 2, False),
        ({"control": True}, 1, 1, False),
        ({"emotion": "Anger", "repeat": 3, "shuffle": True}, 0, 3, True),
    ],
)
def test_the_papers_protocol_holds_unless_one_condition_is_named(chosen, control, target, shuffled):
    own = Selection(**chosen)
    assert (own.control_responses, own.target_responses, own.shuffled) == (control, target, shuffled)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"edition": "startr"}, 'Did you mean "starter"'),
        ({"max_cost": math.nan}, "max-cost must be a number above 0"),
        ({"max_cost": math.inf}, "max-cost must be a number above 0"),
        ({"controls": 10_001}, "at most 10,000"),
    ],
)
def test_what_a_launchpad_can_get_wrong_is_refused(chosen, message):
    with pytest.raises(InputError, match=message):
        Selection(**chosen).check()
