"""Only the owner gets in: `view` and `ui` as processes, asked over HTTP, by websocket and by a real browser."""

import os
import re
import signal
import stat
import urllib.request
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from emobench_assets.store.access_token import access_token
from emobench_assets.store.home import Home
from emobench_assets_tests.support.browser import open_tab
from emobench_assets_tests.support.dagster_ui import RunningUi, entry
from emobench_assets_tests.support.user import wait_for
from emobench_assets_tests.support.webhook import webhook

LINK = re.compile(r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)")
A_LINK_IS_FOLLOWED = {"Sec-Fetch-Dest": "document", "Accept": "text/html"}
LAUNCH = """mutation{launchRun(executionParams:{selector:{jobName:"evaluate",repositoryName:"__repository__",
repositoryLocationName:"emobench_assets.definitions"}}){__typename}}"""


def start_viewer(user, **options):
    process = user.start("view", "--port", 0, **options)
    return process, *LINK.search(process.stdout.readline()).groups()


def client_of(origin, **options):
    return httpx2.Client(base_url=origin, timeout=120, trust_env=False, **options)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_viewer_wants_the_token_that_its_link_has(user):
    Home.open(create=True)
    process, origin, token = start_viewer(user)
    assert ((user.home / "token").read_text().strip(), mode(user.home / "token")) == (token, 0o600)
    stranger = client_of(origin)
    for address in (
        "/",
        "/samples",
        "/report",
        "/clip",
        "/static/viewer.css",
        "/static",
        "/none",
        "/?token=",
    ):
        for headers in (
            {},
            A_LINK_IS_FOLLOWED,
            {"Authorization": "Bearer é".encode()},
            {"Host": "a.example"},
        ):
            assert stranger.get(address, headers=headers).status_code == 401, (address, headers)
    assert stranger.post("/sample", params={"token": token[:-1]}).status_code == 401
    assert "Open the link" in stranger.get("/").text and not stranger.cookies

    assert stranger.get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    with urllib.request.urlopen(f"{origin}/?token={token}") as page:
        assert b"no results yet" in page.read()
    owner = client_of(origin)
    first = owner.get("/", params={"sort": "a b", "token": token}, headers=A_LINK_IS_FOLLOWED)
    assert (first.status_code, first.headers["location"]) == (303, "/?sort=a+b")
    assert "HttpOnly" in first.headers["set-cookie"] and token not in first.headers["set-cookie"]
    assert owner.get("/").status_code == 200
    away = owner.get(f"{origin}//a.example/?token={token}", headers=A_LINK_IS_FOLLOWED)
    assert away.headers["location"] == "/a.example/"

    process.send_signal(signal.SIGINT)
    assert (process.communicate()[0], process.returncode) == ("", 0)
    _, again, same = start_viewer(user)
    assert (same, owner.get(again).status_code) == (token, 200)


def test_each_home_has_a_login_of_its_own_in_one_browser(user):
    Home.open(create=True)
    (other := user.folder / "other").mkdir()
    (other / ".env").write_text("EMOBENCH_TOKEN='my own & more'\n")
    _, first, token = start_viewer(user)
    _, second, given = start_viewer(user, env=os.environ | {"EMOBENCH_HOME": str(other)})
    assert given == "my%20own%20%26%20more" and not (other / "token").exists()
    browser = client_of(first)
    assert browser.get(f"{first}/?token={token}").status_code == 200
    assert browser.get(second).status_code == browser.get(f"{second}/?token={token}").status_code == 401
    assert browser.get(f"{second}/?token={given}").status_code == 200
    assert browser.get(first).status_code == browser.get(second).status_code == 200


def test_a_token_that_others_could_read_is_replaced_and_a_read_only_home_gets_a_new_one(user, monkeypatch):
    home, path = Home.open(create=True), user.home / "token"
    first = access_token(home)
    path.chmod(0o640)
    assert access_token(home) == path.read_text().strip() != first
    assert mode(path) == 0o600

    (notes := user.folder / "notes").write_text("known")
    notes.chmod(0o600)
    path.unlink()
    path.symlink_to(notes)
    assert access_token(home) != "known" == notes.read_text()

    path.unlink()
    monkeypatch.setattr(Home, "is_writable", False)
    assert len({access_token(home), access_token(home), ""}) == 3 and not path.exists()


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o700), (0o002, 0o770), (0o077, 0o700)])
def test_a_new_home_is_closed_to_all_but_a_group_that_may_write(user, umask, expected):
    assert user.start("data", "add", "emobench-m", "none", umask=umask).wait() == 2
    assert mode(user.home) == expected and "chmod" not in user.run("doctor").out
    user.home.chmod(0o755)
    assert f"chmod go= {user.home}" in user.run("doctor").out


@pytest.mark.slow
def test_no_port_of_the_ui_lets_a_stranger_past_and_sigterm_ends_a_run_with_it(user, server):
    user.add_dataset("MOSI", size=600)
    user.configure(models=[entry(server, "m", price={"input": 0, "output": 0})])
    server.latency = 0.5
    ui = RunningUi(user, "--verbose")
    (_, token), (viewer, same) = LINK.findall(ui.log.read_text())
    stranger, socket = client_of(ui.address), ui.address.replace("http", "ws") + "/graphql"
    for address in ("/", "/graphql?query={version}", "/server_info", "/favicon.ico", "/runs", viewer):
        assert stranger.get(address).status_code == 401
    assert stranger.post("/graphql", json={"query": LAUNCH}).status_code == 401
    bearer = {"Authorization": f"Bearer {token}"}
    for headers in ({}, bearer | {"Origin": viewer}):
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, subprotocols=["graphql-ws"], additional_headers=headers, proxy=None)
    with connect(socket, subprotocols=["graphql-ws"], additional_headers=bearer, proxy=None) as stream:
        stream.send('{"type": "connection_init"}')
        assert "connection_ack" in stream.recv(60)
    assert ui.ask("{runsOrError{...on Runs{results{id}}}}") and server.calls == []

    reload = (
        'mutation{reloadRepositoryLocation(repositoryLocationName:"emobench_assets.definitions"){__typename}}'
    )
    schedule = {"name": "added", "cron": "0 3 * * *"}
    user.configure(models=[entry(server, "m", price={"input": 0, "output": 0})], schedules=[schedule])
    ui.ask(reload)
    schedules = "{repositoriesOrError{...on RepositoryConnection{nodes{schedules{name}}}}}"
    wait_for(lambda: "added" in str(ui.ask(schedules)), what="the new schedule")
    assert ui.ask(LAUNCH) == {"launchRun": {"__typename": "LaunchRunSuccess"}}
    wait_for(lambda: server.answered, 300, "the run")
    assert stranger.get("/", params={"token": token}).status_code == 200

    processes = [(top := psutil.Process(ui.process.pid)), *top.children(recursive=True)]
    ports, folders = set(), set()
    for process in processes:
        # The server of the code from before the reload may end at any moment.
        with suppress(psutil.NoSuchProcess):
            assert token not in " ".join(process.cmdline())
            ports |= {own.laddr for own in process.net_connections("inet") if not own.raddr}
            folders |= {Path(own.laddr).parent for own in process.net_connections("unix") if own.laddr}
    assert {f"http://{host}:{port}" for host, port in ports} == {ui.address, viewer}
    assert [mode(folder) for folder in folders] == [0o700]

    ui.process.terminate()
    assert ui.process.wait(120) == 0
    assert alive(processes) == []
    assert not any(folder.exists() for folder in folders)
    user.run("status")
    assert user.sql("SELECT count(*) FROM predictions") == [(len(server.answered),)] != [(600,)]
    assert token == same and ui.log.read_text().count(token) == 2
    holders = [
        path for path in user.home.rglob("*") if path.is_file() and token.encode() in path.read_bytes()
    ]
    assert holders == [user.home / "token"]


@pytest.mark.slow
def test_in_a_browser_one_login_serves_both_and_another_site_can_only_link(user, server):
    user.add_dataset("MOSI")
    user.configure(models=[entry(server, "m")])
    ui = RunningUi(user)
    _, (viewer, _) = LINK.findall(ui.log.read_text())
    with open_tab() as tab, webhook() as (other_port, _):
        page = tab.page
        page.set_default_timeout(120_000)
        assert page.goto(ui.address).status == page.goto(viewer).status == 401
        ui.log_in(page)
        expect(page.get_by_role("link", name="Runs").first).to_be_visible(timeout=120_000)
        assert "token" not in page.url

        (user.folder / "report.html").write_text(f'<a href="{viewer}/">samples</a>')
        page.goto((user.folder / "report.html").as_uri())
        page.get_by_text("samples").click()
        expect(page.get_by_text("no results yet")).to_be_visible(timeout=120_000)

        # The browser sends the cookie with what a page of another port asks for.
        page.goto(other_port)
        launch = httpx2.URL(f"{ui.address}/graphql", params={"query": LAUNCH})
        for request in (
            "url => fetch(url, {mode: 'no-cors', credentials: 'include'}).catch(() => {})",
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})",
            "url => { document.body.append(Object.assign(document.createElement('iframe'), {src: url})) }",
        ):
            with page.expect_response(re.compile("/graphql")) as answer:
                page.evaluate(request, str(launch))
            assert answer.value.status == 403
    assert ui.ask('{runsOrError(filter:{pipelineName:"evaluate"}){...on Runs{results{id}}}}') == {
        "runsOrError": {"results": []}
    }

    processes = psutil.Process(ui.process.pid).children(recursive=True)
    os.killpg(ui.process.pid, signal.SIGINT)
    assert ui.process.wait(120) == 0
    assert alive(processes) == []


@pytest.mark.slow
def test_a_ui_that_is_killed_leaves_no_process_behind(user):
    ui = RunningUi(user)
    processes = psutil.Process(ui.process.pid).children(recursive=True)
    ui.process.kill()
    wait_for(lambda: not alive(processes), 300, "the end of its children")
