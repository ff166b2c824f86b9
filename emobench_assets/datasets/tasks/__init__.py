"""The kinds of task, one class in each file. A kind that a user's dataset may have is registered here."""

from emobench_assets.datasets.tasks import (
    choice,
    generation,
    label_sets,
    open_vocabulary,
    rating,
    sample_choices,
)
from emobench_assets.datasets.tasks.base import UserTask

USER_TASKS: tuple[type[UserTask], ...] = (
    choice.Choice,
    generation.Generation,
    sample_choices.SampleChoices,
    label_sets.LabelSet,
    rating.Rating,
    open_vocabulary.OpenVocabulary,
)
"""A dataset that is added with none of their flags has the first."""
