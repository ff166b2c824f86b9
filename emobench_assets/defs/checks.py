"""Asset checks. They warn and never block."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from emobench_assets.defs.messages import for_the_ui
from emobench_assets.files.display import DisplayTable, to_markdown
from emobench_assets.results.choice import latest_rounds, since_latest
from emobench_assets.results.health import CHECKS, run_checks, unreported_changes
from emobench_assets.results.reader import Results
from emobench_assets.store.fingerprint import is_fresh

_MAX_LISTED = 50
CHECKS_BY_KEY = {dg.AssetCheckKey(dg.AssetKey(check.table), check.name): check for check in CHECKS}


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(
            check.name, asset=check.table, description=check.description, additional_deps=["snapshot"]
        )
        for check in CHECKS
    ],
    can_subset=True,
    required_resource_keys={"home"},
)
def health(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
    home, chosen = context.resources.home, [CHECKS_BY_KEY[key] for key in context.selected_asset_check_keys]
    if dg.AssetKey("snapshot") not in context.job_def.asset_layer.executable_asset_keys and not is_fresh(
        home
    ):
        context.log.info("Not checked yet: the snapshot is behind, and the checks run again with it.")
        return
    with Results.open(home) as results:
        evaluations, checked = results.evaluations.values(), run_checks(results, chosen)
    current = {(each.id.model, each.id.round) for each in since_latest(evaluations)}
    for check, found in checked.items():
        if check.table == "drift":
            findings = unreported_changes(home, found, latest_rounds(evaluations))
        else:
            findings = [finding for finding in found if (finding.model, finding.round) in current]
        # A check's result carries no partition, so the failing ones are named.
        rows = [[f.model, f.subject, f.round, f.variant, f.detail] for f in findings[:_MAX_LISTED]]
        failing = to_markdown(DisplayTable.of(["model", "subject", "round", "variant", "finding"], rows))
        metadata: dict[str, Any] = {
            "failing": len(findings),
            **({"partitions": dg.MetadataValue.md(failing)} if findings else {}),
        }
        yield dg.AssetCheckResult(
            passed=not findings,
            asset_key=check.table,
            check_name=check.name,
            severity=dg.AssetCheckSeverity.WARN,
            description=for_the_ui(check.advice) if findings else None,
            metadata=metadata,
        )
