"""Decides whether one secret may stand in for another, when a request equals a recording in all else."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from stormproxy.redaction.markers import MARKER, Label, label_of, without_labels
from stormproxy.replay.shapes import fingerprint, relabelled
from stormproxy.wire.json_values import Object, strings_in


class Swap(NamedTuple):
    """A place where the request has another secret than the recording."""

    path: str
    recorded: str
    sent: str

    @property
    def place(self) -> str:
        return re.sub(r"\[\d+\]", "[]", self.path) + " secret"


def swaps_in(recorded: Any, sent: Any, path: str = "") -> Iterator[Swap]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in (key for key in recorded if key in sent):
            yield from swaps_in(recorded[key], sent[key], f"{path}.{key}" if path else key)
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index, (left, right) in enumerate(zip(recorded, sent, strict=False)):
            yield from swaps_in(left, right, f"{path}[{index}]")
    elif isinstance(recorded, str) and isinstance(sent, str) and recorded != sent:
        old, new = _markers(recorded), _markers(sent)
        if len(old) != len(new):
            old, new = [each for each in old if each not in new], [each for each in new if each not in old]
        for before, after in zip(old, new, strict=False):
            if (first := label_of(before)) and (second := label_of(after)) and first.digest != second.digest:
                yield Swap(path, before, after)


def _markers(text: str) -> list[str]:
    return [found[0] for found in MARKER.finditer(text)]


def _labels(shape: Object) -> set[Label]:
    return {label for text in strings_in(shape) for each in _markers(text) if (label := label_of(each))}


class StandIns:
    """Knows the secrets in each recorded run. A replay may use another API key, but not another record's token."""

    def __init__(self) -> None:
        self._in_run: dict[str | None, set[str]] = defaultdict(set)
        self._in_like_requests: dict[tuple[str | None, str], set[Label]] = defaultdict(set)

    def add(self, run: str | None, shape: Object) -> None:
        labels = _labels(shape)
        self._in_run[run] |= {label.digest for label in labels}
        self._in_like_requests[run, fingerprint(relabelled(shape, without_labels))] |= labels

    def allows(self, swap: Swap, run: str | None, recorded: Object) -> bool:
        old, new = label_of(swap.recorded), label_of(swap.sent)
        assert old is not None and new is not None
        like = self._in_like_requests[run, fingerprint(relabelled(recorded, without_labels))]
        others = like - _labels(recorded)
        if old.role == "key":
            return all(other.digest != new.digest for other in others)
        if new.digest in self._in_run[run]:
            return False
        if old.key_id and new.key_id and old.key_id != new.key_id:
            return True  # It was recorded on another machine, so the two may well be equal.
        if old.role == "value":
            return False
        # If recordings differ only in this secret, it identifies a record, so a new one matches none of them.
        is_dummy = old.key_id is None and new.key_id is not None
        return is_dummy or all(other.role == "key" for other in others)
