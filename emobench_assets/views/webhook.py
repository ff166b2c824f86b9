"""Posting to the webhook, once for each event."""

import json
import logging
import os
import re
import urllib.request
from collections import defaultdict
from collections.abc import Collection
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from emobench_assets.files.writing import write_json
from emobench_assets.sharing.privacy import StandIns, message_cleaner
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import query
from emobench_assets.workspace import Workspace

TIMEOUT_SECONDS = 10
DISCORD_CHARACTERS = 2000

log = logging.getLogger(__name__)


def webhook(workspace: Workspace) -> str | None:
    return os.environ.get("EMOBENCH_WEBHOOK_URL") or workspace.settings.webhook


def is_posted(home: Home, *event: str) -> bool:
    return (home.root / "alerts" / f"{digest(event)}.json").exists()


def post_once(workspace: Workspace, event: tuple[str, ...], message: dict[str, Any], why: str = "") -> None:
    """`why` is an error's message. A post that fails is tried again by the next call."""
    home, url = workspace.home, webhook(workspace)
    with home.lock("alerts"):
        if not url or is_posted(home, *event):
            return
        public = StandIns.of_home(home, [message.get("model", "")]).hide(message)
        if why:
            cleaned = message_cleaner(spec.base_url for spec in workspace.settings.all_entries)
            public = public | {"text": f"{public['text']} {cleaned(why)}"}
        try:
            body = _body(url, event[0], public)
            # Discord turns away Python's own user agent.
            headers = {"Content-Type": "application/json", "User-Agent": "emobench"}
            request = urllib.request.Request(url, json.dumps(body).encode(), headers)
            urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except (OSError, HTTPException, ValueError) as error:
            # Only the kind of error: a webhook's address is its secret.
            cause = getattr(error, "code", type(error).__name__)
            advice = " It redirects: give the address that it leads to." if cause in range(300, 400) else ""
            log.warning("The webhook failed (%s); it will be tried again.%s", cause, advice)
            return
        write_json(home.root / "alerts" / f"{digest(event)}.json", body)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, which drops the body and succeeds."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _body(url: str, event: str, message: dict[str, Any]) -> dict[str, Any]:
    """The documented fields, and beside them those that the service at this address shows."""
    text, path = message["text"], urlsplit(url).path
    # Slack and its kin read <...> in `text` as a link or a mention.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {"event": event, **message, "text": escaped}
    if re.fullmatch(r"/api(?:/v\d+)?/webhooks/\d+/[^/]+/?", path):
        return body | {"content": text[:DISCORD_CHARACTERS], "allowed_mentions": {"parse": []}}
    if re.search(r"/workflows/[^/]+/triggers/", path):
        # A Teams workflow takes only Adaptive Cards. A TextRun, unlike a TextBlock, is not read as Markdown.
        line = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [line]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return body | {"type": "message", "attachments": [attachment]}
    return body


def announce_drift(workspace: Workspace, models: Collection[str]) -> None:
    """One post for each round in which something changed, for these models, whose runs have ended."""
    home = workspace.home
    if not webhook(workspace) or not home.snapshot.exists():
        return
    changed = query(
        home,
        "SELECT model, round, previous_round, variant, subject, measure, diff, p FROM drift WHERE changed ORDER BY ALL",
    )
    rounds = defaultdict(list)
    for row in changed.iter_rows(named=True):
        rounds[row.pop("model"), row.pop("round")].append(row)
    for (model, round_), changes in rounds.items():
        if model in models:
            # A round that was removed and run again under its name is another round.
            began = str(workspace.journal.rounds(model).get(round_))
            what = ", ".join(dict.fromkeys(f"{change['subject']} {change['measure']}" for change in changes))
            text = f"emobench: {model} changed in round {round_}: {what}."
            post_once(
                workspace,
                ("drift", model, round_, began),
                {"text": text, "model": model, "round": round_, "changes": changes},
            )
