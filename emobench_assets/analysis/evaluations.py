"""The earlier name of EvaluationId, for the callers that do not use that yet."""

from emobench_assets.analysis.records import EvaluationId

Key = EvaluationId
