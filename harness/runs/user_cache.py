"""Small facts that this user's harness remembers between commands, outside any folder of results."""

import contextlib
import hashlib
from pathlib import Path

import platformdirs


def _file(key: bytes) -> Path:
    return platformdirs.user_cache_path("sbc-harness") / hashlib.sha256(key).hexdigest()


def remember(key: bytes, fact: str) -> None:
    with contextlib.suppress(OSError):  # a read-only home only means that the fact is not known later
        _file(key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(key).write_text(fact, encoding="utf-8")


def recall(key: bytes) -> str | None:
    with contextlib.suppress(OSError):
        return _file(key).read_text(encoding="utf-8")
    return None
