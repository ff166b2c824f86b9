"""The proxy that the environment puts between a run and its service."""

import os
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_advice(address: str) -> str:
    """Empty if requests to the address go straight to it. It never holds the proxy's URL or password."""
    url, proxies = urlsplit(address), getproxies()
    scheme = next((scheme for scheme in (url.scheme, "all") if proxies.get(scheme)), None)
    if scheme is None or proxy_bypass(url.netloc):
        return ""
    names = (name for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY") if os.environ.get(name))
    return (
        f"Requests go through the proxy in {next(names, 'the system settings')}. "
        f"To leave it out, add {url.hostname} to no_proxy."
    )
