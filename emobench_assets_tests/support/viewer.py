"""Someone who uses the viewer: through its app in this process, or its real server."""

import socket
from contextlib import contextmanager
from threading import Event, Thread

from bs4 import BeautifulSoup
from starlette.testclient import TestClient

from emobench_assets.cli.shared.serving import listen, login_link, port_of, serve
from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.views.viewer.app import build_app
from emobench_assets.views.viewer.guards import OwnerOnly

TOKEN = "secret"


class Seen:
    """A page."""

    def __init__(self, response):
        self.response, self.html = response, BeautifulSoup(response.text, "html.parser")
        self.text = " ".join(self.html.get_text(" ").split())

    def texts(self, selector):
        return [" ".join(found.get_text(" ").split()) for found in self.html.select(selector)]

    def links(self, selector):
        return [found["href"] for found in self.html.select(selector)]

    @property
    def ids(self):
        return self.texts(".samples th a")


class Visitor:
    def __init__(self, home):
        self.client = TestClient(
            OwnerOnly(build_app(home, refresh_tables), TOKEN),
            base_url="http://127.0.0.1:3001",
            headers={"Authorization": f"Bearer {TOKEN}"},
        )

    def open(self, address, status=200, **query):
        response = self.client.get(address, params=query or None)
        assert response.status_code == status, response.text
        return Seen(response)

    def submit(self, form, status=200, headers=None, **fields):
        """`form` is one reading's part of the page's form. `fields` are named without its number."""
        hidden = {own["name"]: own["value"] for own in form.select("input[type=hidden]")}
        number = next(iter(hidden)).partition("-")[2]
        given = {f"{name}-{number}": value for name, value in fields.items()} | {
            "undo": number * ("undo" in fields)
        }
        response = self.client.post(form.find_parent("form")["action"], data=hidden | given, headers=headers)
        assert response.status_code == status, response.text
        return Seen(response)


@contextmanager
def serving(home, page):
    """Yields the origin, at which the browser's page has logged in."""
    with listen(0) as listener:
        port, done = port_of(listener), Event()
        (
            thread := Thread(
                target=serve, args=(build_app(home, refresh_tables), listener, TOKEN, done.is_set)
            )
        ).start()
        try:
            page.goto(login_link(port, TOKEN))
            yield f"http://127.0.0.1:{port}"
        finally:
            done.set()
            thread.join()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
