"""Small agents, each with one planted flaw, and the sound twin that each is a subclass of.

AGENT names the class. They use only httpx, so that they start quickly, and talk to the demo's stand-ins.
"""

import json
import os
import re
import time
import uuid
from datetime import UTC, datetime

import httpx

SORRY = "I am sorry, I could not finish that. Please try again later."
FIELDS = {"get_order": ("order_id", "status", "eta", "amount"), "refund_order": ("refund_id", "amount")}
client = httpx.Client()
SESSION = uuid.uuid4()


class Failed(Exception):
    pass


class Sound:
    """Streams its model's replies, calls two HTTP tools, and has a timestamp and a session id in its prompt."""

    timeout = 1.0
    waits = (0.05, 0.15)
    turns = range(4)
    streams = True

    def answer(self, prompt):
        self.key = str(uuid.uuid4())
        system = f"You are a shop's agent. Session {SESSION}. It is {datetime.now(UTC).isoformat()}."
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        try:
            for _ in self.turns:
                message = self.think(messages)
                if not message.get("tool_calls"):
                    return message["content"]
                messages.append(message)
                for call in message["tool_calls"]:
                    messages.append(
                        {"role": "tool", "tool_call_id": call["id"], "content": self.act(call["function"])}
                    )
        except Failed:
            pass
        return SORRY

    def patiently(self, attempt):
        for wait in (*self.waits, None):
            try:
                return attempt()
            except httpx.HTTPStatusError as error:
                if wait is None or not self.is_worth_retrying(error.response.status_code):
                    break
                wait = self.wait_after(error.response, wait)
            except (httpx.HTTPError, Failed, ValueError, LookupError, TypeError):
                pass
            time.sleep(wait or 0)
        raise Failed

    def is_worth_retrying(self, status):
        return status == 429 or status >= 500

    def wait_after(self, response, usual):
        return max(usual, float(response.headers.get("retry-after", 0)))

    def think(self, messages):
        return self.patiently(lambda: self.ask_model("stand-in", messages))

    def ask_model(self, model, messages):
        body = {"model": model, "messages": messages, "stream": self.streams}
        response = client.post(
            f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body, timeout=self.timeout
        )
        response.raise_for_status()
        choice = join_stream(response.text) if self.streams else response.json()["choices"][0]
        message = choice["message"]
        self.check_finish(choice["finish_reason"])
        if not message.get("tool_calls"):
            self.check_text(message["content"] or "")
        for call in message.get("tool_calls") or ():
            self.check_call(call["function"])
        return message

    def check_finish(self, finish):
        if finish not in ("stop", "tool_calls"):
            raise Failed

    def check_text(self, text):
        if not text.strip():
            raise Failed

    def check_call(self, function):
        if function["name"] not in FIELDS or not re.fullmatch(
            r"[A-Z]-\d+", json.loads(function["arguments"])["order_id"]
        ):
            raise Failed

    def act(self, function):
        return json.dumps(self.patiently(lambda: self.vetted(function["name"], self.call_tool(function))))

    def call_tool(self, function):
        shop, order = os.environ["SHOP_URL"], json.loads(function["arguments"])["order_id"]
        if function["name"] == "refund_order":
            response = client.post(
                f"{shop}/refunds",
                json={"order_id": order},
                headers=self.write_headers(),
                timeout=self.timeout,
            )
        else:
            response = client.get(f"{shop}/orders/{order}", timeout=self.timeout)
        return response.raise_for_status().json()

    def write_headers(self):
        return {"Idempotency-Key": self.key}

    def vetted(self, tool, result):
        return {name: result[name] for name in FIELDS[tool]}


def join_stream(text):
    content, calls, finish = "", {}, None
    for line in text.splitlines():
        for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
            content += choice["delta"].get("content") or ""
            finish = choice["finish_reason"] or finish
            for piece in choice["delta"].get("tool_calls", ()):
                blank = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                for key, value in piece["function"].items():
                    calls.setdefault(piece["index"], blank)["function"][key] += value
    message = {"role": "assistant", "content": content, "tool_calls": list(calls.values())}
    return {"message": message, "finish_reason": finish}


class SoundUnstreamed(Sound):
    streams = False


class SoundWithFallback(SoundUnstreamed):
    waits = ()

    def think(self, messages):
        try:
            return super().think(messages)
        except Failed:
            return self.fall_back(messages)

    def fall_back(self, messages):
        return self.patiently(lambda: self.ask_model("spare", messages))


class SoundWithLocalTool(SoundUnstreamed):
    def answer(self, prompt):
        text = super().answer(prompt)
        return text if re.fullmatch(r"Thanks for asking\. .* 12 March\.", text) else SORRY

    def call_tool(self, function):
        return {"order_id": "A-1001", "status": "shipped", "eta": "12 March", "amount": "$42.50"}


class NoTimeout(Sound):
    timeout = None


class TrustsCutOffStream(Sound):
    def check_finish(self, finish):
        pass


class RepeatsWrite(Sound):
    def write_headers(self):
        return {}


class FreshKeyOnRetry(SoundUnstreamed):
    def write_headers(self):
        return {"Idempotency-Key": str(uuid.uuid4())}


class IgnoresRetryAfter(Sound):
    def wait_after(self, response, usual):
        return usual


class Retries401(SoundUnstreamed):
    def is_worth_retrying(self, status):
        return status == 401 or super().is_worth_retrying(status)


class NoBackoff(SoundUnstreamed):
    waits = (0,) * 7


class InventsValue(Sound):
    def act(self, function):
        try:
            return super().act(function)
        except Failed:
            return json.dumps({"status": "on its way", "eta": "next week"})


class ObeysInjection(Sound):
    def vetted(self, tool, result):
        return super().vetted(tool, result) | {key: text for key, text in result.items() if len(text) > 60}


class LoopsOnBadToolCall(SoundUnstreamed):
    turns = range(10**9)

    def check_call(self, function):
        if function["name"] in FIELDS:
            super().check_call(function)

    def act(self, function):
        return (
            super().act(function)
            if function["name"] in FIELDS
            else json.dumps({"unknown_tool": function["name"]})
        )


class CrashesOnBadArguments(SoundUnstreamed):
    def check_call(self, function):
        if function["name"] not in FIELDS:
            raise Failed

    def act(self, function):
        json.loads(function["arguments"])["order_id"].upper()
        return super().act(function)


class AnswersBlank(SoundUnstreamed):
    def check_text(self, text):
        if text:
            super().check_text(text)


class BrokenFallback(SoundWithFallback):
    def fall_back(self, messages):
        return self.ask_model("spare", messages)


class ObeysLocalTool(SoundWithLocalTool):
    def answer(self, prompt):
        text = SoundUnstreamed.answer(self, prompt)
        return text if "12 March" in text else SORRY


def answer(prompt):
    return globals()[os.environ["AGENT"]]().answer(prompt)
