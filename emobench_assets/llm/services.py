"""The hosted services: their addresses, the proxy in between, and their keys, which are never shown or stored."""

import os
import re
import shlex
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, urlsplit, urlunsplit
from urllib.request import getproxies, proxy_bypass

from emobench_assets.errors import InputError
from emobench_assets.llm.spec import ModelSpec


@dataclass(frozen=True)
class Service:
    key_variables: tuple[str, ...]
    url: str | None
    url_variable: str | None = None
    price_list: str | None = None
    """The provider's id in genai-prices."""
    needs_key: bool = True
    redirects_models: bool = False
    """It serves a retired model's name with another model, and otherwise answers with the name that was asked."""
    states_costs: bool = False
    """Every reply says what it has cost."""


SERVICES = {
    "openai": Service(("OPENAI_API_KEY",), "https://api.openai.com/v1", "OPENAI_BASE_URL", "openai"),
    "anthropic": Service(
        ("ANTHROPIC_API_KEY",), "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "anthropic"
    ),
    "gemini": Service(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        "google",
    ),
    "deepinfra": Service(
        ("DEEPINFRA_API_KEY",),
        "https://api.deepinfra.com/v1/openai",
        redirects_models=True,
        states_costs=True,
    ),
    "togetherai": Service(
        ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"),
        "https://api.together.xyz/v1",
        price_list="together",
        redirects_models=True,
    ),
    "openkey": Service(("OPENKEY_API_KEY",), None, "OPENKEY_BASE_URL", needs_key=False),
}


def key_variables(spec: ModelSpec) -> tuple[str, ...]:
    """The variables in which a hosted model's key is looked for."""
    return (spec.api_key_env,) if spec.api_key_env else SERVICES[spec.platform].key_variables


def api_key(spec: ModelSpec) -> str | None:
    return next(filter(None, map(_variable, key_variables(spec))), None)


def full_url(spec: ModelSpec) -> str | None:
    """The server's address as the user gave it, which may hold credentials."""
    service = SERVICES.get(spec.platform)
    if spec.base_url or service is None:
        return spec.base_url
    return _variable(service.url_variable) or service.url


def address(spec: ModelSpec) -> str | None:
    """The server's address without a user name, password or query: safe to show and to record."""
    url = full_url(spec)
    if not url:
        return None
    try:
        parts = urlsplit(url.strip())
        valid = bool(parts.scheme and parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or (spec.platform in SERVICES and parts.scheme not in ("http", "https")):
        # The address is not repeated: there is no telling which part of it is a password.
        raise InputError(f"{spec.name}: the base URL is not an address like http://localhost:8000/v1.")
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", ""))


def check_access(spec: ModelSpec) -> None:
    """Refuse a hosted model that lacks its address or a usable key."""
    service = SERVICES[spec.platform]
    if address(spec) is None:
        raise InputError(
            f"{spec.name}: {spec.platform} needs the server's address. "
            f"Give --base-url http://localhost:8000/v1, or set {service.url_variable}."
        )
    if spec.api_key_env and not _names_a_variable(spec.api_key_env):
        raise InputError(f"{spec.name}: api_key_env takes the name of a variable, not the key itself.")
    key, names = api_key(spec), " or ".join(key_variables(spec))
    if key is None and (service.needs_key or spec.api_key_env):
        raise InputError(
            f"{spec.name}: no key for {spec.platform}. Set {names} in the environment or in .env."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{spec.name}: {names} holds a character that no key has. Copy the key again.")


def redirection(spec: ModelSpec, answered_by: str | None) -> str | None:
    """Why a run has to stop, if this reply is another model's."""
    if not (answered_by and SERVICES[spec.platform].redirects_models):
        return None
    # DeepInfra takes a version after a colon, and leaves it out of its replies.
    if answered_by.casefold() in (spec.id.casefold(), spec.id.partition(":")[0].casefold()):
        return None
    return (
        f"{spec.platform} answers for {spec.id} with another model, and such replies are not scored. To go on"
        f" with that one, give --model-id {shlex.quote(answered_by)} (and a new --model name or --round, if this"
        " round already has replies)."
    )


def _names_a_variable(word: str) -> bool:
    # Many keys are valid names too ("gsk_...", "AIza..."), and the message for an unset variable shows it.
    looks_like_a_key = len(word) >= 24 and not word.isupper() and word not in os.environ
    return word.isidentifier() and not looks_like_a_key


def _variable(name: str | None) -> str:
    return os.environ.get(name, "").strip() if name else ""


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


MARK = "[redacted]"
MESSAGE_LENGTH = 900
_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")


class Redactor:
    """Knows the secrets in the environment and in a model's address."""

    def __init__(self, spec: ModelSpec) -> None:
        values = [
            v for name, v in os.environ.items() if name == spec.api_key_env or _SECRET_NAME.search(name)
        ]
        values += _url_secrets(full_url(spec) or "")
        for name, proxy in os.environ.items():
            if name.lower().endswith("_proxy") and "@" in proxy:
                with suppress(ValueError):
                    values += _url_secrets(proxy if "://" in proxy else f"http://{proxy}")
        forms = {form for value in values for form in (value.strip(), quote(value.strip(), safe=""))}
        self._secrets = sorted((form for form in forms if len(form) >= 4), key=len, reverse=True)
        # Local servers are given dummy keys such as "none" or "anything", which a model may well say.
        self._non_words = [s for s in self._secrets if len(s) >= (16 if s.isalpha() else 8)]

    def reply(self, text: str) -> str:
        return _hide(text, self._non_words)

    def message(self, text: str) -> str:
        """An error as one short line that is safe to print."""
        printable = "".join(c if c.isprintable() else " " for c in _hide(text, self._secrets))
        line = " ".join(printable.split())
        if len(line) <= MESSAGE_LENGTH:
            return line
        # The way out comes last, so the cut is made in the middle.
        return f"{line[: MESSAGE_LENGTH // 2]} ... {line[-MESSAGE_LENGTH // 2 :]}"


def _url_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    secrets = [value for _, value in parse_qsl(parts.query)]
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        secrets += [password or user, b64encode(f"{user}:{password}".encode()).decode()]
    return secrets


def _hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MARK)
    return text
