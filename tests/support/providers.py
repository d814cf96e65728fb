"""Each provider's way to say the same two things: some text, or a call of one tool."""

import base64
import json
import re
import struct
import zlib

from stormproxy.dialects.framing import framing_for
from tests.support import chat
from tests.support.backend import stream, whole
from tests.support.chat import ARGUMENTS, event, words

TEXT = "Your café order left the depot this morning and arrives on Tuesday."
INPUT = json.loads(ARGUMENTS)
PIECES = re.findall(".{1,8}", ARGUMENTS)
EVENT_STREAM = "application/vnd.amazon.eventstream"


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


def openai_chat(streamed, tool, text):
    return stream(chat.events(text, tool)) if streamed else whole(chat.completion(text, tool))


def openai_responses(streamed, tool, text):
    thought = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "SIGNATURE"}
    part = {"type": "output_text", "annotations": [], "text": text}
    if tool:
        item = {"id": "fc_1", "type": "function_call", "call_id": "call_1", "name": "get_order"}
        opened, item = item | {"arguments": ""}, item | {"arguments": ARGUMENTS, "status": "completed"}
        inner = [("function_call_arguments.delta", {"delta": piece}) for piece in PIECES]
        inner.append(("function_call_arguments.done", {"arguments": ARGUMENTS}))
    else:
        item = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        opened = item | {"content": []}
        inner = [("content_part.added", {"part": part | {"text": ""}})]
        inner += [("output_text.delta", {"delta": word, "logprobs": []}) for word in words(text)]
        inner += [("output_text.done", {"text": text, "logprobs": []}), ("content_part.done", {"part": part})]
    usage = {"input_tokens": 9, "output_tokens": 12, "total_tokens": 21}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 2}}
    begun = {"id": "resp_1", "object": "response", "model": "m", "status": "in_progress", "output": []}
    final = begun | {"status": "completed", "output": [thought, item], "usage": usage}
    place = {"output_index": 1, "item_id": item["id"]} | ({} if tool else {"content_index": 0})
    events = [
        ("created", {"response": begun}),
        *((f"output_item.{stage}", {"output_index": 0, "item": thought}) for stage in ("added", "done")),
        ("output_item.added", {"output_index": 1, "item": opened}),
        *((kind, place | fields) for kind, fields in inner),
        ("output_item.done", {"output_index": 1, "item": item}),
        ("completed", {"response": final}),
    ]
    numbered = (
        typed(f"response.{kind}", sequence_number=at, **fields) for at, (kind, fields) in enumerate(events)
    )
    return stream(numbered) if streamed else whole(final)


def openai_embeddings(streamed, tool, text):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, 0.5]}]
    return whole(
        {"object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 9, "total_tokens": 9}}
    )


def anthropic(streamed, tool, text):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "SIGNATURE"}
    if tool:
        block = {"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": INPUT}
        opened = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ("", *PIECES)]
    else:
        block, opened = {"type": "text", "text": text}, {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in words(text)]
    ending = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    if not streamed:
        usage = {"input_tokens": 9, "output_tokens": 12}
        return whole(message | ending | {"content": [thought, block], "usage": usage})
    begun = message | {"content": [], "stop_reason": None, "usage": {"input_tokens": 9, "output_tokens": 1}}
    return stream(
        [
            typed("message_start", message=begun),
            typed("content_block_start", index=0, content_block=thought),
            typed("content_block_stop", index=0),
            typed("content_block_start", index=1, content_block=opened),
            *(typed("content_block_delta", index=1, delta=delta) for delta in deltas),
            typed("content_block_stop", index=1),
            typed("message_delta", delta=ending, usage={"output_tokens": 12}),
            typed("message_stop"),
        ]
    )


def gemini(streamed, tool, text):
    def reply(parts, last):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 12, "totalTokenCount": 21}
        return {
            "candidates": [candidate | {"finishReason": "STOP"} if last else candidate],
            "usageMetadata": usage,
        }

    parts = [{"text": word} for word in (words(text) if streamed else [text])]
    parts = [{"functionCall": {"name": "get_order", "args": INPUT}}] if tool else parts
    parts[-1]["thoughtSignature"] = "SIGNATURE000"
    if not streamed:
        return whole(reply(parts, True))
    return stream(event(reply([part], part is parts[-1])).replace(b"\n", b"\r\n") for part in parts)


def gemini_interactions(streamed, tool, text):
    def step_event(kind, **fields):
        return event({"event_type": kind, **fields}, kind)

    if tool:
        opened = {"type": "function_call", "id": "call_1", "name": "get_order", "arguments": {}}
        step = opened | {"arguments": INPUT}
        deltas = [{"type": "arguments_delta", "arguments": piece} for piece in PIECES]
    else:
        opened = {"type": "model_output"}
        step = opened | {"content": [{"type": "text", "text": text}]}
        deltas = [{"type": "text", "text": word} for word in words(text)]
    begun = {"id": "v1_1", "object": "interaction", "model": "m", "status": "in_progress"}
    usage = {"total_input_tokens": 9, "total_output_tokens": 12, "total_tokens": 21}
    final = begun | {"status": "requires_action" if tool else "completed", "usage": usage}
    if not streamed:
        return whole(final | {"steps": [{"type": "thought", "signature": "SIGNATURE000"}, step]})
    return stream(
        [
            step_event("interaction.created", interaction=begun),
            step_event("interaction.status_update", interaction_id="v1_1", status="in_progress"),
            step_event("step.start", index=0, step={"type": "thought"}),
            step_event(
                "step.delta", index=0, delta={"type": "thought_signature", "signature": "SIGNATURE000"}
            ),
            step_event("step.stop", index=0),
            step_event("step.start", index=1, step=opened),
            *(step_event("step.delta", index=1, delta=delta) for delta in deltas),
            step_event("step.stop", index=1),
            step_event("interaction.completed", interaction=final),
            b"event: done\ndata: [DONE]\n\n",
        ]
    )


def frame(name, payload):
    fields = {
        b":event-type": name.encode(),
        b":content-type": b"application/json",
        b":message-type": b"event",
    }
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key, 7, len(value)) + value for key, value in fields.items()
    )
    body = json.dumps(payload, ensure_ascii=False).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock(streamed, tool, text):
    use = {"toolUseId": "tooluse_1", "name": "get_order"}
    stop = {"stopReason": "tool_use" if tool else "end_turn"}
    counts = {"usage": {"inputTokens": 9, "outputTokens": 12, "totalTokens": 21}, "metrics": {"latencyMs": 5}}
    if not streamed:
        thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "SIGNATURE"}}}
        content = [thought, {"toolUse": use | {"input": INPUT}} if tool else {"text": text}]
        return whole({"output": {"message": {"role": "assistant", "content": content}}} | stop | counts)
    deltas = (
        [{"toolUse": {"input": piece}} for piece in PIECES]
        if tool
        else [{"text": each} for each in words(text)]
    )
    frames = [
        frame("messageStart", {"role": "assistant"}),
        frame(
            "contentBlockDelta",
            {"contentBlockIndex": 0, "delta": {"reasoningContent": {"signature": "SIGNATURE"}}},
        ),
        frame("contentBlockStop", {"contentBlockIndex": 0}),
        *([frame("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": use}})] if tool else []),
        *(frame("contentBlockDelta", {"contentBlockIndex": 1, "delta": delta}) for delta in deltas),
        frame("contentBlockStop", {"contentBlockIndex": 1}),
        frame("messageStop", stop),
        frame("metadata", counts),
    ]
    return stream(frames, EVENT_STREAM)


def invoked(answer):
    """A model's own reply, as Bedrock's InvokeModel passes it on."""
    framing = framing_for(answer.headers)
    if not framing.streamed:
        return answer
    events = [each for each in framing.split(b"".join(answer.parts)) if each.data]
    payloads = [{each.name: each.data} if framing.binary else each.data for each in events]
    payloads[-1]["amazon-bedrock-invocationMetrics"] = {"inputTokenCount": 9, "outputTokenCount": 12}
    encoded = (base64.b64encode(json.dumps(each, ensure_ascii=False).encode()).decode() for each in payloads)
    return stream((frame("chunk", {"bytes": each, "p": "abcd"}) for each in encoded), EVENT_STREAM)


def ollama(streamed, tool, text):
    def line(done, **message):
        ending = {"done_reason": "stop", "prompt_eval_count": 9, "eval_count": 12} if done else {}
        return {
            "model": "m",
            "message": {"role": "assistant", "content": "", **message},
            "done": done,
            **ending,
        }

    call = {"tool_calls": [{"function": {"name": "get_order", "arguments": INPUT}}]}
    if not streamed:
        return whole(line(True, thinking="SIGNATURE", **call if tool else {"content": text}))
    said = [call] if tool else [{"content": word} for word in words(text)]
    lines = [line(False, thinking="SIGNATURE"), *(line(False, **each) for each in said), line(True)]
    return stream(
        (json.dumps(each, ensure_ascii=False).encode() + b"\n" for each in lines), "application/x-ndjson"
    )


MODELS = {each.__name__: each for each in (openai_chat, openai_responses, anthropic, gemini, bedrock, ollama)}
REPLIES = MODELS | {"openai_embeddings": openai_embeddings, "gemini_interactions": gemini_interactions}
INVOKED = {"invoke_claude": "anthropic", "invoke_chat": "openai_chat", "invoke_nova": "bedrock"}
"""The formats that InvokeModel carries, with the dialect that each comes from."""
FORMATS = [*MODELS, *INVOKED, "gemini_interactions"]


def reply(dialect, streamed=False, tool=False, text=TEXT):
    if dialect in INVOKED:
        return invoked(reply(INVOKED[dialect], streamed, tool, text))
    return REPLIES[dialect](streamed, tool, text)


def request(dialect, streamed=False, results=()):
    """A path and a body. Each result is a tool's name, its output and perhaps its arguments, and has its own turn."""
    if dialect in INVOKED:
        body = request(INVOKED[dialect], False, results)[1]
        body = {key: body[key] for key in body if key not in ("model", "stream")}
        version = {"anthropic_version": "bedrock-2023-05-31"} if dialect == "invoke_claude" else {}
        return "/model/m/invoke" + "-with-response-stream" * streamed, body | version
    path, key, turns = "", "messages", []
    for number, result in enumerate(results, 1):
        turns += _turn(dialect, f"call_{number}", *result)
    opening = {"role": "user", "content": "Where is my order?"}
    body = {"model": "m", "stream": streamed}
    match dialect:
        case "openai_chat":
            path = "/v1/chat/completions"
        case "openai_responses":
            path, key = "/v1/responses", "input"
        case "openai_embeddings":
            return "/v1/embeddings", {"model": "m", "input": "Where is my order?"}
        case "anthropic":
            path, body = "/v1/messages", body | {"max_tokens": 99}
        case "gemini":
            path = "/v1/models/m:" + ("streamGenerateContent?alt=sse" if streamed else "generateContent")
            key, body, opening = "contents", {}, {"role": "user", "parts": [{"text": opening["content"]}]}
        case "gemini_interactions":
            path, key = "/v1beta/interactions", "input"
            opening = {"type": "user_input", "content": [{"type": "text", "text": opening["content"]}]}
        case "bedrock":
            path, body = "/model/m/converse" + "-stream" * streamed, {}
            opening["content"] = [{"text": opening["content"]}]
        case "ollama":
            path = "/api/chat"
    return path, body | {key: [opening, *turns]}


def _turn(dialect, call_id, name, output, arguments=None):
    text, arguments = json.dumps(output), arguments or {}
    match dialect:
        case "openai_chat":
            call = {
                "id": call_id,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            return [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call_id, "content": text},
            ]
        case "openai_responses":
            call = {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": json.dumps(arguments),
            }
            return [call, {"type": "function_call_output", "call_id": call_id, "output": text}]
        case "anthropic":
            use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            result = {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": [{"type": "text", "text": text}],
            }
            return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        case "gemini":
            result = {"functionResponse": {"name": name, "response": output}}
            return [
                {"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]},
                {"role": "user", "parts": [result]},
            ]
        case "gemini_interactions":
            call = {"type": "function_call", "id": call_id, "name": name, "arguments": arguments}
            return [
                call,
                {"type": "function_result", "call_id": call_id, "result": [{"type": "text", "text": text}]},
            ]
        case "bedrock":
            use = {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}
            result = {"toolResult": {"toolUseId": call_id, "content": [{"json": output}]}}
            return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    call = {"function": {"name": name, "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text}]
