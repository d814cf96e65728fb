"""Recorded provider traffic and other tools' files, from the folder that STORMPROXY_CORPUS names."""

import base64
import json
import os
from pathlib import Path

import pytest

_FOLDER = os.environ.get("STORMPROXY_CORPUS")


def corpus(name):
    if not _FOLDER:
        pytest.skip("STORMPROXY_CORPUS is not set; see CONTRIBUTING.md")
    return Path(_FOLDER).absolute() / name


def provider_exchanges():
    files = sorted(corpus("providers").glob("*.jsonl"))
    entries = [json.loads(line) for file in files for line in file.read_bytes().split(b"\n") if line]
    assert entries
    for entry in entries:
        binary = entry.get("body_base64")
        entry["content"] = base64.b64decode(binary) if binary else entry.get("body", "").encode()
    return entries
