"""Sentence similarity with all-MiniLM-L6-v2 on ONNX. Its libraries are an extra."""

import functools
import json
import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.network.corporate import without_stormproxy

FOLDER_VARIABLE = "STORMPROXY_EMBEDDING_MODEL"
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model.onnx")
# As sentence-transformers has it for this model, so that thresholds carry over.
_MOST_TOKENS = 256


class Embedder:
    def __init__(self, tokenizer: Path, model: Path) -> None:
        runtime = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # Other trials are being timed meanwhile.
        self._session = runtime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        limit = {"max_length": _MOST_TOKENS, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
        settings = json.loads(tokenizer.read_bytes()) | {"padding": None, "truncation": limit}
        loaded = import_module("tokenizers").Tokenizer.from_str(json.dumps(settings))
        # From version 1 on, a tokenizer must be compiled.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded

    def similarity(self, first: str, second: str) -> float:
        return round(float(self._embed(first) @ self._embed(second)), 6)

    def _embed(self, text: str) -> Any:
        tokens = self._tokenizer.encode(text.encode(errors="replace").decode())
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {each.name: [given[each.name]] for each in self._session.get_inputs()}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / (mean @ mean) ** 0.5


@functools.cache
def load_embedder() -> Embedder:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise UserError(
            "the `similarity` and `behavior_unchanged` checks need an extra: pip install 'stormproxy[similarity]'"
        )
    folder = os.environ.get(FOLDER_VARIABLE)
    source = folder or f"the model hub ({_REPOSITORY})"
    try:
        return Embedder(*(_in_folder(Path(folder), name) if folder else _from_hub(name) for name in _FILES))
    except Exception as error:
        raise UserError(
            f"cannot load the embedding model from {source}: {excerpt(str(error))}. "
            f"Set {FOLDER_VARIABLE} to a folder that holds all-MiniLM-L6-v2's tokenizer.json and model.onnx."
        ) from None


def _in_folder(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).exists() else folder / Path(name).name


def _from_hub(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = import_module("huggingface_hub")
    cached = hub.try_to_load_from_cache(_REPOSITORY, name)
    if isinstance(cached, str):
        return Path(cached)
    with without_stormproxy():
        return Path(hub.hf_hub_download(_REPOSITORY, name))
