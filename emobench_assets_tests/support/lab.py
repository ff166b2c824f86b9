"""A home that is asked through `execute`, and whose tables are made in memory."""

import re
import uuid
from dataclasses import replace

from emobench_assets.llm.spec import ModelSpec
from emobench_assets.results.graph import RECIPES
from emobench_assets.results.inputs import Sources
from emobench_assets.runs.consent import notice_clips
from emobench_assets.runs.execute import execute
from emobench_assets.runs.planning import Planner
from emobench_assets.runs.preflight import make_plan
from emobench_assets.runs.progress import Progress
from emobench_assets.settings import validated
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace
from emobench_assets_tests.support.tables import TABLES
from emobench_assets_tests.support.user import IN_MEMORY, MODEL

# The server bills 100 tokens in and 10 out, so a reply costs $0.012.
PRICE = {"input": 100, "output": 200}


def entry(server, name=MODEL, **more):
    """For emobench.yaml."""
    return {"name": name, "platform": "openkey", "base_url": server.url, "modalities": ["text"], **more}


def selection(**flags):
    """As on the command line, a flag that is no part of a selection is one of the model's settings."""
    overrides = {name: flags.pop(name) for name in list(flags) if name in ModelSpec.model_fields}
    return validated(Selection, {**flags, "overrides": overrides})


class Lab:
    def __init__(self, server):
        self.server, self.home = server, Home.open(create=True)
        self.journal = Journal(self.home)
        self.run, self.lists = None, []
        """The last run's id, and its worklists as it left them."""

    @property
    def workspace(self):
        return Workspace(self.home)

    @property
    def catalog(self):
        return Catalog(self.home)

    def plan(self, **flags):
        """As a command plans, with a yes to changed clips."""
        plan = make_plan(self.workspace, selection(**flags))
        notice_clips(self.catalog, plan.model_runs, lambda objections: None)
        return plan

    def plan_partitions(self, *partitions, **flags):
        """As a backfill plans."""
        return Planner(self.workspace, selection(**flags)).plan(partitions)

    def ask(self, plan=None, **flags):
        """With a yes. Returns the number of calls that reached the server, or raises what stopped a model."""
        before = len(self.server.calls)
        for stop in self.execute((plan or self.plan(**flags)).agreed()).stopped:
            raise stop.error
        return len(self.server.calls) - before

    def carry_out(self, **flags):
        """With no yes but that of `flags`. Returns what stopped each model that was stopped."""
        return {stop.model_run.label: str(stop.error) for stop in self.execute(self.plan(**flags)).stopped}

    def execute(self, plan):
        self.run, self.lists = uuid.uuid4().hex, []
        outcome = execute(self.workspace, replace(plan, run=self.run), Progress())
        self.lists = outcome.worklists
        return outcome

    @property
    def problems(self):
        return [problem for own in self.lists for problem in own.problems(self.run)]

    def table(self, name):
        """What the table's function makes of the whole home."""
        sources, made = Sources(self.workspace), {}

        def value(name):
            if name not in made and name in RECIPES:
                made[name] = RECIPES[name].function(*map(value, RECIPES[name].inputs))
            elif name not in made:
                source = getattr(sources, name)()
                made[name] = source.read(list(source.stamps))
            return made[name]

        return value(name)

    def sql(self, query, *params):
        with IN_MEMORY.cursor() as db:
            for name in TABLES.keys() & re.findall(r"FROM (\w+)", query):
                db.register(name, self.table(name))
            return db.execute(query, list(params)).fetchall()
