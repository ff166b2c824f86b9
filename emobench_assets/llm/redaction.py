"""Keeps keys out of what is shown and stored, since servers echo them."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from emobench_assets.llm.services import full_url
from emobench_assets.llm.spec import ModelSpec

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
