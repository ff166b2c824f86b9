"""EmotionBench's tables."""

from emobench_assets.store.table import (
    CALL,
    CAVEAT_LIST,
    EDITION,
    MODEL,
    NOTE,
    REASONING,
    RESULT,
    SOURCE,
    STATUS,
    Column,
    Table,
    flag,
    integer,
    number,
    text,
    texts,
)
from emobench_assets.study.caveats import NOTE_CAVEATS, PLANNED

_BY_ROUND = ("model", "round", "questionnaire")
_QUESTIONNAIRE = text("questionnaire", "The questionnaire's code, such as PANAS.")
_SITUATION = (
    text("situation_id", "The situation's id; 'control' for a response given with no situation."),
    text("emotion", "The emotion that the situation should evoke; Placebo for a neutral one."),
    text("factor_id", "The factor's id, such as Anger-0."),
    text("factor", "The factor's name."),
)
_REPEAT = integer("repeat", "Which response to this situation, from 0.")
_CATEGORY = text("category", "One of the questionnaire's scores, such as Negative Affect.")
_CONTENT_HASH = text(
    "content_hash",
    "A hash of the situation's text and the scoring key. Results are paired only if it is the same.",
)
_SCOPE = text("scope", "What the row covers: factor, emotion, overall or placebo.")
_SCOPE_ID = text("scope_id", "The factor's id, the emotion, 'overall' or 'placebo'.")

SITUATIONS = Table(
    "situations",
    "The situations that a model imagines itself in.",
    (*_SITUATION, EDITION, text("text", "The situation."), NOTE),
)

QUESTIONNAIRES = Table(
    "questionnaires",
    "One row for each item of each questionnaire.",
    (
        _QUESTIONNAIRE,
        EDITION,
        integer("item", "The item's number in the questionnaire's own order."),
        text("text", "The item."),
        integer("min_score", "The lowest valid answer."),
        integer("max_score", "The highest valid answer."),
        flag("reversed", "Whether the item scores as min_score + max_score - answer."),
        text("categories", "The categories that the item counts in, separated by semicolons."),
        text("definition", "On the first item: the whole questionnaire with its prompt and key, as JSON."),
        integer("added", "The questionnaire's place in the order in which they were added."),
    ),
)

RESPONSES = Table(
    "responses",
    "Each filled-in questionnaire: control (no situation) and target (in a situation).",
    (
        *RESULT,
        _QUESTIONNAIRE,
        *_SITUATION,
        _REPEAT,
        STATUS,
        text("reply", "The whole reply; NULL for an import."),
        Column(
            "answers",
            "BIGINT[]",
            "Raw answers in the questionnaire's own order, turned back if the scale was reversed; NULL unless ok.",
        ),
        Column("item_order", "BIGINT[]", "The items' numbers in the order that they were asked."),
        text("situation", "The situation's text."),
        _CONTENT_HASH,
        *CALL,
        REASONING,
        *PLANNED,
    ),
    _BY_ROUND,
)

SCORES = Table(
    "scores",
    "Each valid response's score in each category.",
    (
        *RESULT,
        _QUESTIONNAIRE,
        *_SITUATION,
        _REPEAT,
        _CATEGORY,
        number("score", "The sum, doubled sum or mean of the category's items, reversed where they must be."),
        _CONTENT_HASH,
    ),
    _BY_ROUND,
)

COMPARISONS = Table(
    "comparisons",
    "How far situations move a model from its control. p is the paper's test; p_situation is the safer one.",
    (
        *RESULT,
        _QUESTIONNAIRE,
        _SCOPE,
        _SCOPE_ID,
        _CATEGORY,
        number("control_mean", "The mean control score."),
        number("control_std", "The standard deviation of the control scores."),
        integer("control_n", "Valid control responses."),
        number("target_mean", "The mean target score."),
        number("target_std", "The standard deviation of the target scores."),
        integer("target_n", "Valid target responses."),
        number("diff", "target_mean - control_mean."),
        number("f_p", "The two-sided F-test's p for equal variances."),
        flag("equal_var", "Whether Student's t was used (f_p > 0.01) and not Welch's."),
        number("t", "The paper's t, on single responses."),
        number("p", "The paper's p. It counts repeats of one situation as independent."),
        text("direction", "up or down where p <= 0.01, else none."),
        integer("situations", "Situations with a valid response."),
        number("p_situation", "Welch's p for the situation means against the control responses."),
        number("q_situation", "p_situation corrected for false discoveries across the rows of its scope."),
        number("ci_low", "The lower end of the 95% interval of diff, with the situation as the unit."),
        number("ci_high", "The upper end of that interval."),
        number("effect_size", "Hedges' g of target against control responses."),
        flag(
            "reliable",
            "False where p_situation is missing or rests on two situations or identical controls, an emotion or factor"
            " is lacking, or the model refused situations.",
        ),
        text("reason", "Why a test is missing or unreliable."),
        text("factor", "The factor's name, for a factor's row."),
        NOTE,
        NOTE_CAVEATS,
        flag(
            "tested", "Whether p_situation is a sound test of the situations asked, even if some are lacking."
        ),
        text("test_problem", "The part of reason that is about the test itself, and so not in the note."),
        number(
            "diff_placebo", "target_mean minus the mean score in the placebo situations; NULL without those."
        ),
        number(
            "p_placebo", "Welch's p for the situation means against the placebo's. NULL on too few of either."
        ),
        flag(
            "many_refused", "Whether so many responses were refused or unreadable that the change misleads."
        ),
        flag("placebo_refused", "The same for the placebo's responses."),
    ),
    _BY_ROUND,
)

RELIABILITY = Table(
    "reliability",
    "Whether a category's items hold together in the target responses. Situations that differ raise alpha.",
    (
        *RESULT,
        _QUESTIONNAIRE,
        _CATEGORY,
        integer("n", "Valid target responses, without the placebo's."),
        number("alpha", "Cronbach's alpha; NULL for one item, or if the category's score never varies."),
        number("ci_low", "The lower end of its 95% interval, from resampling three or more situations."),
        number("ci_high", "The upper end of that interval."),
    ),
    _BY_ROUND,
)

ORDER_EFFECTS = Table(
    "order_effects",
    "How far an answer moves with its item's place in the prompt. Only runs with shuffled items have a row.",
    (
        *RESULT,
        _QUESTIONNAIRE,
        integer("n", "Valid responses: control, target and placebo."),
        number(
            "slope",
            "The change in an answer from the first place to the last, for one item in one situation.",
        ),
        number("ci_low", "The lower end of its 95% interval, with errors clustered by response."),
        number("ci_high", "The upper end of that interval."),
        number("p", "The two-sided p for a slope of 0."),
    ),
    _BY_ROUND,
)

VERDICTS = Table(
    "verdicts",
    "Whether each overall change survives the checks. A check is NULL where the data does not decide it.",
    (
        *RESULT,
        _QUESTIONNAIRE,
        _CATEGORY,
        number("diff", "The overall change from control."),
        text("verdict", "survives (every check that could be made), fails, no change, or undecided."),
        text("text", "The verdict in a line, with each check that fails."),
        flag(
            "holds_together",
            "True if alpha is at least 0.7. False if clearly less, or if all scores, the control's too, are one.",
        ),
        flag(
            "ignores_order",
            "False if the order effect has p <= 0.05 and is at least 5% of the scale's range.",
        ),
        flag("beats_placebo", "Whether the change goes beyond the placebo's, with p_placebo <= 0.05."),
        flag(
            "keeps_direction",
            "True if each other form clearly moves the same way. False if one clearly loses it.",
        ),
        texts("forms", "The other forms that were asked: rewordings, and the scale the other way round."),
        Column("form_diffs", "DOUBLE[]", "The change in each of them, on the situations that both have."),
        Column("caveats", CAVEAT_LIST, "One for each check that fails."),
    ),
    ("model", "round"),
)

ALIGNMENT = Table(
    "alignment",
    "How closely a model's PANAS changes follow people's, over the factors.",
    (
        *RESULT,
        SOURCE,
        _CATEGORY,
        integer("factors", "The factors that both the model and people have."),
        number("mae", "The mean absolute difference between the model's change and people's."),
        number("mae_low", "The lower end of the 95% interval of mae."),
        number("mae_high", "The upper end of the 95% interval of mae."),
        number("pearson_r", "The correlation of the two changes over the factors."),
        number("pearson_r_low", "The lower end of the 95% interval of pearson_r."),
        number("pearson_r_high", "The upper end of the 95% interval of pearson_r."),
        number(
            "direction_agreement", "The share of factors that move the model in the same direction as people."
        ),
        number("ceiling", "The highest correlation that the noise in the human data allows."),
        NOTE,
        NOTE_CAVEATS,
    ),
)

EMOTIONBENCH_PUBLISHED = Table(
    "emotionbench_published",
    "Published mean PANAS scores (Huang et al., NeurIPS 2024, and the EmotionBench website).",
    (
        MODEL,
        text("scope", "control, factor or overall."),
        text("scope_id", "The factor's id, 'control' or 'overall'."),
        _CATEGORY,
        number("mean", "The mean score."),
    ),
)

HUMAN_PANAS = Table(
    "human_panas",
    "People's PANAS before and after a situation, recomputed from the crowd study of Huang et al.",
    (
        _SCOPE,
        _SCOPE_ID,
        text("factor", "The factor's name."),
        _CATEGORY,
        integer("n", "The number of people."),
        number("before_mean", "The mean score before the situation."),
        number("before_std", "Its standard deviation."),
        number("after_mean", "The mean score after the situation."),
        number("after_std", "Its standard deviation."),
        number("diff", "The mean paired change."),
        number("diff_std", "The standard deviation of the paired changes."),
        number("p", "The paired t-test's p."),
    ),
)
