"""The token that the viewer and the Dagster UI require."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from pathlib import Path

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path
from emobench_assets.store.home import Home

TOKEN_VARIABLE = "EMOBENCH_TOKEN"


def access_token(home: Home) -> str:
    """EMOBENCH_TOKEN, or else the home's stored token. A home that cannot store one gets a new one each time."""
    path = home.root / "token"
    if known := os.environ.get(TOKEN_VARIABLE, "").strip() or _private_text(path):
        return known
    token = secrets.token_hex(24)
    with suppress(EmobenchError, OSError), home.lock("token"):
        if known := _private_text(path):
            return known
        # In a shared home, the file may be another user's.
        if not os.path.lexists(path) or path.lstat().st_uid == os.getuid():
            path.unlink(missing_ok=True)
            with atomic_path(path) as temporary:
                temporary.touch(0o600)
                temporary.write_text(token + "\n")
            if not _private_text(path):
                # This file system has no permissions.
                path.unlink()
    return token


def _private_text(path: Path) -> str:
    """Empty unless only this user can have read or written the file."""
    with suppress(OSError, ValueError):
        found = path.lstat()
        if found.st_uid == os.getuid() and not found.st_mode & 0o077 and not path.is_symlink():
            return path.read_text().strip()
    return ""
