"""The official clients, with their default retries. Each reports what it made of a reply in the same form."""

import json
from dataclasses import dataclass, field

import anthropic
import boto3
import botocore.config
import ollama
import openai
from google import genai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support.providers import request


@dataclass
class Heard:
    text: str = ""
    calls: list = field(default_factory=list)
    """Names, with arguments as text or already parsed."""
    finish: str | None = None
    tokens: int | None = None
    raw: object = None

    @property
    def parsed_calls(self):
        return [
            (name, json.loads(given or "{}") if isinstance(given, str) else given)
            for name, given in self.calls
        ]


class OpenAIChat:
    def __init__(self, url, timeout=20):
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", timeout=timeout)

    def ask(self, body, streamed, heard):
        heard.raw = reply = self.client.chat.completions.create(**body)
        self.hear(reply if streamed else [reply], streamed, heard)

    @staticmethod
    def hear(chunks, streamed, heard):
        calls = {}
        for chunk in chunks:
            heard.tokens = chunk.usage.completion_tokens if chunk.usage else heard.tokens
            for choice in (chunk.choices or [])[:1]:
                message = choice.delta if streamed else choice.message
                parts = message.content if isinstance(message.content, list) else [{"text": message.content}]
                heard.text += "".join(part.get("text") or "" for part in parts)
                heard.finish = choice.finish_reason or heard.finish
                for position, call in enumerate(message.tool_calls or []):
                    name, given = calls.get(key := call.index if streamed else position, ("", ""))
                    calls[key] = (name or call.function.name, given + (call.function.arguments or ""))
        heard.calls = list(calls.values())


class OpenAIResponses(OpenAIChat):
    def ask(self, body, streamed, heard):
        if not streamed:
            heard.raw = response = self.client.responses.create(**body)
        else:
            response, heard.raw = None, []
            with self.client.responses.stream(**_without_stream(body)) as events:
                for event in events:
                    heard.raw.append(event)
                    heard.text += event.delta if event.type == "response.output_text.delta" else ""
                    response = (
                        event.response
                        if event.type[9:] in ("completed", "incomplete", "failed")
                        else response
                    )
        if response is not None and response.output is not None:
            assert not streamed or response.status == "failed" or heard.text == response.output_text
            heard.text = response.output_text
            heard.calls = [
                (item.name, item.arguments) for item in response.output if item.type == "function_call"
            ]
            heard.finish = (
                response.incomplete_details.reason if response.incomplete_details else response.status
            )
            heard.tokens = response.usage and response.usage.output_tokens


class OpenAIEmbeddings(OpenAIChat):
    def ask(self, body, streamed, heard):
        heard.raw = reply = self.client.embeddings.create(**body)
        heard.text, heard.tokens = str(reply.data[0].embedding), reply.usage and reply.usage.prompt_tokens


class Anthropic:
    def __init__(self, url, timeout=20):
        self.client = anthropic.Anthropic(base_url=url, api_key="dummy", timeout=timeout)

    def ask(self, body, streamed, heard):
        if streamed:
            message = None
            with self.client.messages.stream(**_without_stream(body)) as events:
                for event in events:
                    heard.text += event.text if event.type == "text" else ""
                    message = events.current_message_snapshot
            if message is None:
                return
        else:
            message = self.client.messages.create(**body)
        heard.raw, blocks = message, message.content or []
        heard.text = "".join(block.text for block in blocks if block.type == "text")
        heard.calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
        heard.finish, heard.tokens = message.stop_reason, message.usage and message.usage.output_tokens


class Gemini:
    def __init__(self, url, timeout=20):
        options = {"base_url": url, "timeout": int(timeout * 1000)}
        self.client = genai.Client(vertexai=False, api_key="dummy", http_options=options)

    def ask(self, body, streamed, heard):
        models, config = self.client.models, {"automatic_function_calling": {"disable": True}}
        method = models.generate_content_stream if streamed else models.generate_content
        reply = method(model="m", contents=body["contents"], config=config)
        for heard.raw in reply if streamed else [reply]:
            usage = heard.raw.usage_metadata
            heard.tokens = usage.candidates_token_count if usage else heard.tokens
            for candidate in (heard.raw.candidates or [])[:1]:
                heard.finish = candidate.finish_reason.value if candidate.finish_reason else heard.finish
                for part in (candidate.content and candidate.content.parts) or []:
                    heard.text += (not part.thought and part.text) or ""
                    heard.calls += (
                        [(part.function_call.name, part.function_call.args or {})]
                        if part.function_call
                        else []
                    )


class Interactions(Gemini):
    def ask(self, body, streamed, heard):
        heard.raw = final = self.client.interactions.create(**body)
        if streamed:
            final = self.hear_stream(final, heard)
        else:
            heard.text = final.output_text
            heard.calls = [
                (step.name, step.arguments) for step in final.steps or [] if step.type == "function_call"
            ]
        if final:
            heard.finish, heard.tokens = final.status, final.usage and final.usage.total_output_tokens

    def hear_stream(self, events, heard):
        calls, final = {}, None
        for event in events:
            if event.event_type == "step.start" and event.step.type == "function_call":
                calls[event.index] = [event.step.name, ""]
            elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
                calls[event.index][1] += event.delta.arguments
            elif event.event_type == "step.delta" and event.delta.type == "text":
                heard.text += event.delta.text
            elif event.event_type == "interaction.completed":
                final = event.interaction
            elif event.event_type == "error":
                heard.finish = event.error.code
        heard.calls = [tuple(call) for call in calls.values()]
        return final


class Bedrock:
    def __init__(self, url, timeout=20, signed=False):
        config = botocore.config.Config(
            read_timeout=timeout, signature_version=None if signed else botocore.UNSIGNED
        )
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        self.client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys)

    def ask(self, body, streamed, heard):
        if streamed:
            self.hear_stream(self.client.converse_stream(modelId="m", **body)["stream"], heard)
        else:
            self.hear_reply(self.client.converse(modelId="m", **body), heard)

    def hear_reply(self, reply, heard):
        heard.raw = reply
        blocks = reply.get("output", {}).get("message", {}).get("content", [])
        cited = (
            each for block in blocks for each in block.get("citationsContent", {}).get("content", [block])
        )
        heard.text = "".join(block.get("text", "") for block in cited)
        uses = (block["toolUse"] for block in blocks if "toolUse" in block)
        heard.calls = [(use["name"], use["input"]) for use in uses if use.get("type") != "server_tool_use"]
        heard.finish, heard.tokens = reply.get("stopReason"), reply.get("usage", {}).get("outputTokens")

    def hear_stream(self, events, heard):
        calls = {}
        for event in events:
            ((_, data),) = event.items()
            index, use = data.get("contentBlockIndex"), data.get("start", {}).get("toolUse")
            if use and use.get("type") != "server_tool_use":
                calls[index] = [use["name"], ""]
            if index in calls:
                calls[index][1] += data.get("delta", {}).get("toolUse", {}).get("input", "")
            heard.text += data.get("delta", {}).get("text", "")
            heard.finish = data.get("stopReason", heard.finish)
            heard.tokens = data.get("usage", {}).get("outputTokens", heard.tokens)
        heard.calls = [tuple(call) for call in calls.values()]


class InvokeClaude(Anthropic):
    def __init__(self, url, timeout=20):
        self.client = anthropic.AnthropicBedrock(
            base_url=url, api_key="dummy", aws_region="us-east-1", timeout=timeout
        )

    def ask(self, body, streamed, heard):
        asked = {key: value for key, value in body.items() if key != "anthropic_version"}
        super().ask(asked | {"model": "m"}, streamed, heard)


class InvokeNova(Bedrock):
    """boto3 leaves the body to its caller, who in these tests reads it as Converse's."""

    def ask(self, body, streamed, heard):
        payloads = self.invoke(body, streamed)
        if streamed:
            self.hear_stream(({name: each[name]} for each in payloads for name in list(each)[:1]), heard)
        else:
            self.hear_reply(next(payloads), heard)

    def invoke(self, body, streamed):
        if not streamed:
            yield json.load(self.client.invoke_model(modelId="m", body=json.dumps(body))["body"])
            return
        for event in self.client.invoke_model_with_response_stream(modelId="m", body=json.dumps(body))[
            "body"
        ]:
            yield json.loads(event["chunk"]["bytes"])


class InvokeChat(InvokeNova):
    def ask(self, body, streamed, heard):
        kind = ChatCompletionChunk if streamed else ChatCompletion
        OpenAIChat.hear([kind.construct(**each) for each in self.invoke(body, streamed)], streamed, heard)


class Ollama:
    def __init__(self, url, timeout=20):
        self.client = ollama.Client(url, timeout=timeout)

    def ask(self, body, streamed, heard):
        reply = self.client.chat(**body)
        for heard.raw in reply if streamed else [reply]:
            message = heard.raw.message
            heard.text += message.content or ""
            heard.calls += [
                (call.function.name, call.function.arguments) for call in message.tool_calls or []
            ]
            heard.finish, heard.tokens = heard.raw.done_reason, heard.raw.eval_count


def _without_stream(body):
    return {key: value for key, value in body.items() if key != "stream"}


SDKS = {
    "openai_chat": OpenAIChat,
    "openai_responses": OpenAIResponses,
    "openai_embeddings": OpenAIEmbeddings,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
    "ollama": Ollama,
}
CLIENTS = SDKS | {
    "invoke_claude": InvokeClaude,
    "invoke_chat": InvokeChat,
    "invoke_nova": InvokeNova,
    "gemini_interactions": Interactions,
}


def ask(sdk, streamed=False, heard=None, results=()):
    """`heard` outlives an exception."""
    dialect = next(name for name, kind in CLIENTS.items() if type(sdk) is kind)
    heard = Heard() if heard is None else heard
    sdk.ask(request(dialect, streamed, results)[1], streamed, heard)
    return heard
