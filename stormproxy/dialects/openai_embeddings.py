"""OpenAI's embeddings."""

import base64
import random
import struct
from typing import Any

from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.framing import Event
from stormproxy.dialects.openai_errors import OpenAIFamily, deployment_of
from stormproxy.dialects.reply import Reply, Usage, error_in
from stormproxy.dialects.slots import present
from stormproxy.wire.json_values import count_at, dig, objects_at, text_at
from stormproxy.wire.messages import Request


class OpenAIEmbeddings(OpenAIFamily):
    name = "openai_embeddings"
    title = "Embeddings"
    stream_type = None

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        model = text_at(body, "model") or deployment_of(request)
        if not (
            request.path.rstrip("/").endswith("/embeddings") and model and dig(body, "input") is not None
        ):
            return None
        return ApiCall(request, self, "llm", body, model, stream=False)

    def read(self, events: list[Event]) -> Reply:
        data = events[0].data if events else None
        tokens = count_at(data, "usage", "prompt_tokens") or count_at(data, "usage", "total_tokens")
        return Reply(usage=None if tokens is None else Usage(tokens), error=error_in(data))

    def overwrite(self, call: ApiCall, event: Event, text: str) -> bool:
        slots, source = present(objects_at(event.data, "data"), "embedding"), random.Random(text)
        for slot in slots:
            # In base64 form, each number of the embedding takes four bytes.
            size = len(slot.value) if isinstance(slot.value, list) else len(slot.text.rstrip("=")) * 3 // 16
            noise = [source.uniform(-0.1, 0.1) for _ in range(size)]
            slot.put(base64.b64encode(struct.pack(f"<{size}f", *noise)).decode() if slot.text else noise)
        if slots and not text:
            event.data["data"] = []
        return bool(slots)
