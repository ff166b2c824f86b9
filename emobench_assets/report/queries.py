"""The SQL that chooses the report's results and reads their rows."""

from emobench_assets.analysis.health import NOTES
from emobench_assets.llm.status import OUR_FAILURES

NEARLY = 0.9
"""A round takes an earlier one's place only with this share of its samples or situations."""

CHOSEN = """
CREATE TEMP TABLE chosen AS
    FROM evaluations WHERE robustness_only IS NOT TRUE AND (len($models) = 0 OR list_contains($models, model))
"""
_KEYS = "model, round, variant, edition"
_SERIES = "model, variant, edition, subject"
VIEWS = f"""
CREATE TEMP TABLE included AS
    WITH own AS (FROM chosen WHERE round = coalesce(getvariable('round'), round))
    FROM own WHERE edition != 'starter' OR NOT EXISTS (FROM own WHERE edition != 'starter');
CREATE TEMP VIEW asked AS
    SELECT {_KEYS}, dataset AS subject, sample_id AS item, status, correct,
        coalesce(reply, predicted) AS reply, reasoning, expected, predicted, content_hash
    FROM predictions
    UNION ALL BY NAME
    SELECT {_KEYS}, questionnaire AS subject, situation_id AS item, status, reply, reasoning FROM responses;
-- A questionnaire plans only what its runs asked for, so its size is the situations that it reached.
-- With no control they show nothing.
CREATE TEMP TABLE sized AS
    SELECT chosen.*, if(lacks_control, 0, coalesce(situations, answered)) AS size, lacks_control,
        situations IS NULL AND answered >= {NEARLY} * planned AS is_whole
    FROM chosen LEFT JOIN (
        SELECT {_KEYS}, questionnaire AS subject,
            count(DISTINCT situation_id) FILTER (status NOT IN {OUR_FAILURES}) AS situations,
            NOT bool_or(situation_id = 'control' AND status = 'ok') AS lacks_control
        FROM responses GROUP BY ALL
    ) USING ({_KEYS}, subject);
CREATE TEMP TABLE shown AS
    FROM (
        SELECT *, is_whole OR size >= {NEARLY} * max(size) OVER (PARTITION BY {_SERIES}) AS is_enough
        FROM sized SEMI JOIN included USING ({_KEYS}, subject)
    )
    QUALIFY row_number() OVER (
        PARTITION BY {_SERIES} ORDER BY answered > 0 DESC, is_enough DESC, round_started_at DESC, round DESC
    ) = 1;
-- The latest round and the one shown, each with the first that is half as large: a trial run is no baseline.
-- A model is left out where `drift` has all of its pairs.
CREATE TEMP TABLE spans AS
    WITH latest AS (
        FROM included WHERE answered > 0
        QUALIFY row_number() OVER (PARTITION BY {_SERIES} ORDER BY round_started_at DESC, round DESC) = 1
    ), later AS (
        FROM sized SEMI JOIN (SELECT {_KEYS}, subject FROM latest UNION SELECT {_KEYS}, subject FROM shown)
        USING ({_KEYS}, subject)
    ), found AS (
        SELECT model, later.round, variant, edition, subject, earlier.round AS previous_round
        FROM later JOIN sized earlier USING ({_SERIES})
        WHERE earlier.answered > 0 AND earlier.round_started_at < later.round_started_at
        QUALIFY row_number() OVER (
            PARTITION BY {_SERIES}, later.round
            ORDER BY 2 * earlier.size >= later.size DESC, earlier.round_started_at, earlier.round
        ) = 1
    )
    FROM found SEMI JOIN (FROM found ANTI JOIN drift USING ({_KEYS}, subject, previous_round)) USING (model);
"""

SPANS = "FROM spans ORDER BY ALL"
_OF_SPANS = f"""
SELECT {{columns}} FROM (SELECT *, {{subject}} AS subject FROM {{table}}) SEMI JOIN (
    SELECT {_KEYS}, subject FROM spans UNION SELECT model, previous_round, variant, edition, subject FROM spans
) USING ({_KEYS}, subject)"""
_SAMPLE = f"{_KEYS}, dataset, sample_id, content_hash"
SPANNED = (
    _OF_SPANS.format(
        columns=f"{_SAMPLE}, clip, group_id, expected, status, predicted, model_version, sent",
        subject="dataset",
        table="predictions",
    ),
    _OF_SPANS.format(columns=f"{_SAMPLE}, judge, total", subject="dataset", table="judgments")
    + " WHERE judge IN (SELECT judge FROM metrics)",
    _OF_SPANS.format(columns="* EXCLUDE (subject)", subject="questionnaire", table="scores"),
)
"""The predictions, judgments and scores at both ends of `spans`."""

_OF_SHOWN = f"""
FROM (SELECT *, {{subject}} AS subject FROM {{table}}) SEMI JOIN shown USING ({_KEYS}, subject) ORDER BY ALL"""
_OF_LAST_RUN = f"""
SELECT * EXCLUDE (began, most) FROM (
    SELECT own.*, round_started_at AS began, max({{size}}) OVER (PARTITION BY {{series}}) AS most
    FROM (SELECT *, dataset AS subject FROM {{table}}) own JOIN included USING ({_KEYS}, subject)
) QUALIFY rank() OVER (PARTITION BY {{series}} ORDER BY {{size}} >= {NEARLY} * most DESC, began DESC) = 1
ORDER BY ALL"""
TABLES = {
    "evaluations": f"""
        FROM sized SEMI JOIN included USING ({_KEYS}, subject) ORDER BY round_started_at, {_KEYS}, subject""",
    "shown": "FROM shown ORDER BY model, edition, variant, subject",
    "leaderboard": f"""
        FROM leaderboard SEMI JOIN shown USING ({_KEYS})
        UNION ALL FROM leaderboard WHERE source = 'published'
        ORDER BY avg DESC NULLS LAST, {_KEYS}""",
    "alignment": f"""
        FROM alignment SEMI JOIN (FROM shown WHERE subject = 'PANAS') USING ({_KEYS})
        UNION ALL FROM alignment WHERE source = 'published'
        ORDER BY category, pearson_r DESC NULLS LAST, {_KEYS}""",
    "metrics": _OF_SHOWN.format(table="metrics", subject="dataset"),
    "slices": _OF_SHOWN.format(table="slices", subject="dataset"),
    "confusion": _OF_SHOWN.format(table="confusion", subject="dataset"),
    "comparisons": _OF_SHOWN.format(table="comparisons", subject="questionnaire"),
    # These two take in every dataset of a leaderboard row, also one that a later round has replaced.
    "coverage": f"""
        SELECT {_KEYS}, dataset AS subject, round(value * n)::BIGINT AS answered, n AS size
        FROM metrics SEMI JOIN shown USING ({_KEYS}) WHERE metric = 'coverage' ORDER BY ALL""",
    "verdicts": f"""
        SELECT {_KEYS}, dataset AS subject, judge, judge IN (SELECT judge FROM metrics WHERE judge NOT NULL) AS is_set,
            count(*) FILTER (status != 'no_explanation') AS explanations,
            count(*) FILTER (status = 'ok') AS scored,
            count(*) FILTER (status = 'unparsed') AS unreadable,
            count(*) FILTER (status = 'error' AND logic_reply IS NULL)
                + count(*) FILTER (status = 'error' AND multimodal_reply IS NULL) AS unanswered
        FROM judgments SEMI JOIN shown USING ({_KEYS}) GROUP BY ALL ORDER BY ALL""",
    # A pair of variants need not have been run again in the latest round of either.
    "ablations": _OF_LAST_RUN.format(table="ablations", series=f"{_SERIES}, base_variant", size="pairs"),
    "robustness": _OF_LAST_RUN.format(table="robustness", series=_SERIES, size="n"),
    "drift": f"""
        SELECT drift.* FROM drift JOIN included USING ({_KEYS}, subject)
        ORDER BY round_started_at, {_SERIES}, measure""",
    "usage": """
        FROM usage WHERE model IN (SELECT model FROM included) AND round = coalesce(getvariable('round'), round)
        AND (edition != 'starter' OR 'starter' IN (SELECT edition FROM included)) ORDER BY ALL""",
    "failures": f"""
        SELECT {_KEYS}, subject, status, count(*) AS n FROM asked WHERE status != 'ok' GROUP BY ALL ORDER BY ALL""",
    "mistakes": f"""
        SELECT {_KEYS}, subject, expected, predicted, count(*) AS n
        FROM asked SEMI JOIN shown USING ({_KEYS}, subject) WHERE status = 'ok' AND NOT correct
        GROUP BY ALL ORDER BY n DESC, {_KEYS}, subject, expected, predicted""",
    "caveats": f"FROM ({NOTES}) SEMI JOIN shown USING ({_KEYS}, subject) ORDER BY ALL",
    "sources": "FROM sources WHERE edition IN (SELECT edition FROM included) ORDER BY ALL",
    "people": "FROM human_panas",
    "hidden_starter": f"""
        SELECT DISTINCT subject FROM chosen ANTI JOIN included USING ({_KEYS}, subject)
        WHERE edition = 'starter' AND round = coalesce(getvariable('round'), round) ORDER BY ALL""",
    # Of each subject, up to three replies of each kind: one for each of its commonest mistakes or failures first,
    # and otherwise spread over the data by a hash.
    "replies": f"""
        WITH sorted AS (
            SELECT *, CASE WHEN status != 'ok' THEN 'unreadable' WHEN NOT correct THEN 'wrong' ELSE 'other' END AS kind,
                if(status = 'ok', [expected, predicted], [status]) AS fault
            FROM asked SEMI JOIN shown USING ({_KEYS}, subject)
            WHERE reply IS NOT NULL AND status NOT IN {OUR_FAILURES}
        ), counted AS (
            SELECT *, count(*) OVER alike AS times, row_number() OVER (alike ORDER BY md5(item), reply) AS turn
            FROM sorted WINDOW alike AS (PARTITION BY {_KEYS}, subject, fault)
        ), picked AS (
            SELECT *, row_number() OVER (PARTITION BY {_KEYS}, subject, kind ORDER BY turn, times DESC, fault) AS place
            FROM counted QUALIFY place <= 3
        )
        SELECT picked.*, a.prompt, a.text AS words FROM picked LEFT JOIN annotations a
        ON (a.dataset, a.edition, a.sample_id) = (subject, picked.edition, item)
            AND a.content_hash = picked.content_hash
        ORDER BY model, round, variant, picked.edition, subject, place""",
}
