"""Reduces a request to the parts that decide whether it matches a recording."""

import json
import re
from fnmatch import fnmatchcase
from typing import Any

from stormproxy.dialects.idempotency import is_idempotency_key
from stormproxy.dialects.normalising import normalise
from stormproxy.redaction.markers import without_labels
from stormproxy.replay.shapes import labelled_shape_of
from stormproxy.session.records import RequestRecord, Volatility
from stormproxy.wire.json_values import Object, object_at


def canonical(request: RequestRecord, volatility: Volatility) -> Object:
    shape = labelled_shape_of(request)
    normalise(object_at(shape, "body"), lambda result: without_labels(json.dumps(result, sort_keys=True)))
    stripped: Object = _stripped(shape, "", volatility)
    return stripped


def _stripped(value: Any, path: str, volatility: Volatility) -> Any:
    if isinstance(value, dict):
        kept = (
            key
            for key in value
            if not (is_idempotency_key(key, value[key]) or is_volatile_field(f"{path}.{key}", volatility))
        )
        return {key: _stripped(value[key], f"{path}.{key}", volatility) for key in kept}
    if isinstance(value, list):
        return [_stripped(item, path, volatility) for item in value]
    for pattern in volatility.patterns if isinstance(value, str) else ():
        value = re.sub(pattern, "…", value)
    return value


def is_volatile_field(path: str, volatility: Volatility) -> bool:
    globs = (re.sub(r"^\$\.?|\[[\d*]*\]", "", field) for field in volatility.fields)
    return path.count(".") > 1 and any(fnmatchcase(path, f"*.{glob}") for glob in globs)
