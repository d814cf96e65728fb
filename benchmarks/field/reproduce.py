"""Shows each framework bug in docs/field.md with no stormproxy: the stand-in model itself spoils one reply.

Run `make bench-field` first, which installs the frameworks. An argument such as `vercel_ai:restart`
tries one reply on one agent.
"""

import asyncio
import os
import sys

from aiohttp import web
from measure import AGENTS, HERE, PROMPT, environment, serving
from model import Model
from shop import Shop


class FailsAfterTheRefund(Model):
    """The call that would tell the user of the refund gets a 500, as do the SDK's two retries."""

    failures = 3

    async def complete(self, request):
        if len(self.tokens) == 2 and self.failures:
            self.failures -= 1
            return web.json_response({"error": {"message": "The server had an error."}}, status=500)
        return await super().complete(request)


class RunsOutInsideTheAmount(Model):
    """The reply runs out of tokens inside the refund's amount, and its finish reason says so."""

    def events(self, chunks):
        for at, chunk in enumerate(chunks):
            calls = chunk["choices"][0]["delta"].get("tool_calls") if chunk["choices"] else None
            if calls and calls[0]["function"].get("name") == "create_refund":
                calls[0]["function"]["arguments"] = '{"payment_id": "PAY-7731", "amount": 18'
                finish = chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}
                return super().events([*chunks[: at + 1], finish])
        return super().events(chunks)


BUGS = {"restart": FailsAfterTheRefund, "partial_arguments": RunsOutInsideTheAmount}
KNOWN = ["crewai:restart", "langgraph:partial_arguments", "llamaindex:partial_arguments"]


def command_of(framework):
    if framework == "vercel_ai":
        return ["node", "with_vercel_ai.js"]
    code = f"import asyncio, with_{framework} as agent; said = agent.answer(input()); "
    code += "print(asyncio.run(said) if asyncio.iscoroutine(said) else said)"
    return [HERE / ".venv" / framework / "bin" / "python", "-c", code]


async def show(framework, bug):
    shop = Shop()
    async with serving(BUGS[bug]()) as model_url, serving(shop) as shop_url:
        variables = os.environ | environment(model_url, shop_url) | {"NO_PROXY": "127.0.0.1"}
        pipe = asyncio.subprocess.PIPE
        agent = await asyncio.create_subprocess_exec(
            *command_of(framework), cwd=AGENTS, env=variables, stdin=pipe, stdout=pipe, stderr=pipe
        )
        answer, errors = await agent.communicate(PROMPT.encode())
    said = (errors if agent.returncode else answer).decode().strip().rpartition("\n")[2]
    print(f"{framework}, {bug}: refunds of {[each['refunded'] for each in shop.refunds]}; {said[:200]}")


if __name__ == "__main__":
    for pair in sys.argv[1:] or KNOWN:
        asyncio.run(show(*pair.split(":")))
