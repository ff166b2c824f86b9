"""Downloads, which unlike other calls are redirected. The key goes only to the service's own address."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import IO, TYPE_CHECKING

from emobench_assets.llm.base import CallError

if TYPE_CHECKING:
    import httpx2

MOST_REDIRECTS = 5


def download(
    http: httpx2.Client, address: str, fetch: Callable[[IO[bytes]], object], file: IO[bytes]
) -> None:
    """Has an SDK `fetch` into the file, and goes on from the redirect that it fails at, if any."""
    try:
        fetch(file)
    except Exception as error:
        request = getattr(getattr(error, "response", None), "next_request", None)
        if request is None:
            raise
        follow(http, address, request, file)


def follow(http: httpx2.Client, address: str, request: httpx2.Request, file: IO[bytes]) -> None:
    import httpx2

    home = httpx2.URL(address)
    for _ in range(MOST_REDIRECTS):
        url = request.url
        if (url.scheme, url.host, url.port) != (home.scheme, home.host, home.port):
            request = httpx2.Request("GET", url)
        request.extensions["timeout"] = http.timeout.as_dict()
        with closing(http.send(request, stream=True, auth=None)) as response:
            if response.is_success:
                file.writelines(response.iter_bytes())
                return
            if response.next_request is None:
                response.read()
                response.raise_for_status()
            request = response.next_request or request
    raise CallError(f"{address} redirects the download of the batch's results without end.")
