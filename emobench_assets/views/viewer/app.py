"""The viewer's addresses, and the page that each gives."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any

import duckdb
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from emobench_assets.errors import EmobenchError, InputError, describe
from emobench_assets.media.parts import MediaError
from emobench_assets.results.choice import find_metric
from emobench_assets.results.opening import open_tables
from emobench_assets.results.reader import Results
from emobench_assets.runs.correcting import store_corrections
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets.views.viewer import findings, scores, situations, tables
from emobench_assets.views.viewer.address import Address, Listing, NotFoundError, read_address
from emobench_assets.views.viewer.clips import find_clip
from emobench_assets.views.viewer.forms import corrections_in
from emobench_assets.views.viewer.guards import PageRules
from emobench_assets.views.viewer.rendering import render
from emobench_assets.views.viewer.samples import list_samples, sample_page, sample_rows
from emobench_assets.views.viewer_links import HOST
from emobench_assets.workspace import Workspace

_MOST_FORM_BYTES = 2**20


def build_app(home: Home, refresh: Callable[[Home], None]) -> Starlette:
    """`refresh` makes the tables again, once a reading has been corrected."""
    viewer = _Viewer(home, refresh)
    return Starlette(
        routes=[
            Route("/", viewer.results),
            Route("/samples", viewer.samples),
            Route("/sample", viewer.sample),
            Route("/sample", viewer.correction, methods=["POST"]),
            Route("/clip", viewer.clip),
            Route("/report", viewer.report),
            Mount("/static", StaticFiles(packages=[("emobench_assets.views.viewer", "static")])),
        ],
        middleware=[
            # A site can point a name of its own at 127.0.0.1, and would then be the pages' origin.
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"], www_redirect=False),
            Middleware(PageRules),
        ],
        exception_handlers=dict.fromkeys(
            (EmobenchError, OSError, duckdb.Error, HTTPException), viewer.problem
        ),
    )


class _Viewer:
    def __init__(self, home: Home, refresh: Callable[[Home], None]) -> None:
        self._home, self._refresh = home, refresh
        self._writing, self._reporting = threading.Lock(), threading.Lock()

    def results(self, request: Request) -> Response:
        if not self._home.snapshot.exists():
            return self._page("results", groups=[])
        sort, word = request.query_params.get("sort", ""), request.query_params.get("metric") or None
        with self._open() as results:
            metric = find_metric(word, results.metric_names, "The home's results have")
            groups = results.remembered(
                ("results", sort, metric),
                lambda: [
                    (each, tables.results_table(each, sort, metric))
                    for each in scores.groups_of(results, sort, metric)
                ],
            )
            return self._page(
                "results", groups=groups, sort=sort, metric=metric, metrics=results.metric_names
            )

    def samples(self, request: Request) -> Response:
        if not request.query_params.get("dataset"):
            return RedirectResponse("/")
        with self._open() as results:
            address, listing, shared = _look_up(results, request)
            page = listing.page(request.query_params.get("page") or "1")
            for name, work in (("differences", findings.differences), ("curves", findings.curve_plots)):
                shared[name] = results.remembered((name, *address.ids), partial(work, results, address))
            shared["sliced"] = findings.sliced(results, address) if address.dataset else None
            if address.dataset:
                shared |= {
                    "table": tables.samples_table(sample_rows(results, address, page.ids), address),
                    "matrices": [
                        (each, tables.matrix_table(each, address))
                        for each in scores.matrices(results, address, address.dataset)
                    ],
                    "breakdowns": [*scores.slices(results, address), *scores.all_metrics(results, address)],
                    "plots": scores.calibration_plots(results, address),
                }
            else:
                shared |= {
                    "table": tables.situations_table(
                        situations.situation_rows(results, address, page.ids), address
                    ),
                    "matrices": [],
                    "plots": [],
                    "breakdowns": [*scores.checks(results, address), *scores.emotions(results, address)],
                }
        return self._page("samples", **shared, listing=listing, page=page)

    def sample(self, request: Request) -> Response:
        with self._open() as results:
            address, listing, shared = _look_up(results, request)
            id_ = request.query_params.get("id", "")
            id_ = id_ if address.dataset else situations.find_id(results, address, id_)
            shared |= {"id": id_, "around": listing.around(id_)}
            workspace = self._workspace()
            if address.dataset:
                return self._page(
                    "sample", **shared, **sample_page(workspace, results, address, address.dataset, id_)
                )
            page = situations.situation_page(workspace, results, address, id_)
        sides = [
            (
                answers,
                tables.answers_table(answers, page.situation.is_control, page.items, page.key),
                tables.response_tables(answers, page.items, page.key),
            )
            for answers in page.sides
        ]
        return self._page("situation", **shared, situation=page.situation, key=page.key, sides=sides)

    async def correction(self, request: Request) -> Response:
        body = b""
        async for part in request.stream():
            if len(body := body + part) > _MOST_FORM_BYTES:
                raise HTTPException(413, "The form is too large.")
        return await run_in_threadpool(self._correct, request.query_params, QueryParams(body))

    def clip(self, request: Request) -> Response:
        try:
            clip = find_clip(
                self._workspace(),
                *(request.query_params.get(name, "") for name in ("dataset", "edition", "id")),
            )
        except MediaError as error:
            raise NotFoundError(str(error)) from None
        return FileResponse(
            clip.path, media_type=clip.mime_type, filename=clip.path.name, content_disposition_type="inline"
        )

    def report(self, request: Request) -> Response:
        with self._reporting:
            page = _report(home := open_tables(self._home, warn=False), home.snapshot_identity())
        # The report carries the rest of its policy itself.
        return HTMLResponse(
            page, headers={"Content-Security-Policy": "script-src 'none'; frame-ancestors 'none'"}
        )

    def problem(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, message = (
                error.status_code,
                "There is no such page." if error.status_code == 404 else error.detail,
            )
        elif isinstance(error, EmobenchError | OSError):
            status = (
                404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 503
            )
            message = describe(error)
        else:
            status, message = 500, f"The tables cannot be read: {error}\n`emobench rebuild` makes them again."
        return HTMLResponse(render("problem", home=self._home, is_behind=False, message=message), status)

    def _correct(self, query: QueryParams, form: QueryParams) -> Response:
        id_ = query.get("id", "")
        with self._writing:
            with self._open() as results:
                address = read_address(results, query)
                if address.dataset is None:
                    raise InputError("A questionnaire's responses have no reading that can be corrected.")
                as_asked = sample_rows(results, address, [id_])[0].as_asked(address.dataset)
            corrections = list(corrections_in(form, address, as_asked, id_))
            store_corrections(self._workspace(), corrections)
            try:
                self._refresh(self._home)
            except (EmobenchError, OSError) as error:
                raise EmobenchError(
                    f"The change is saved, but the scores do not show it yet: {describe(error)}\nOnce that is mended,"
                    " `emobench status` brings them up to date."
                ) from error
        changed = (side for side in address.sides if any(each.id == side.id for each in corrections))
        return RedirectResponse(
            f"{address.link('/sample', id=id_)}#side-{next(changed, address.sides[0]).letter}", 303
        )

    def _workspace(self) -> Workspace:
        """One for each request, since data may be added while the viewer runs."""
        return Workspace(self._home)

    def _open(self) -> AbstractContextManager[Results]:
        return Results.open(_with_tables(self._home, self._home.snapshot_identity()))

    def _page(self, template: str, **values: Any) -> Response:
        home = self._home
        is_behind = not is_fresh(home) if home.snapshot.exists() else self._workspace().journal.path.is_dir()
        return HTMLResponse(render(template, home=home, is_behind=is_behind, **values))


def _look_up(results: Results, request: Request) -> tuple[Address, Listing, dict[str, Any]]:
    address = read_address(results, request.query_params)
    listing = (
        list_samples(results, address, address.dataset)
        if address.dataset
        else situations.list_situations(results, address)
    )
    return address, listing, {"address": address, "scores": scores.scores_of(results, address.ids)}


@lru_cache(maxsize=1)
def _with_tables(home: Home, snapshot: str) -> Home:
    return open_tables(home, warn=False)


@lru_cache(maxsize=1)
def _report(home: Home, snapshot: str) -> str:
    from emobench_assets.views.report import page
    from emobench_assets.views.report.data import read_report

    return page.render(read_report(home), viewer="")
