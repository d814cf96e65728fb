"""A hunt of an agent that uses Bedrock's InvokeModel and Gemini's Interactions API."""

from pathlib import Path

import pytest

from stormproxy.faults import FAULTS
from tests.support.backend import whole
from tests.support.providers import reply
from tests.support.suites import PRELUDE, run, write_suite

# It runs every tool call of a reply, even the same one twice. Google's SDK is left out, because it is slow to import.
AGENT = """
import anthropic

url = os.environ["BACKEND"]
claude = anthropic.AnthropicBedrock(base_url=url, aws_access_key="id", aws_secret_key="dummy", aws_region="us-east-1")

def answer(prompt):
    with claude.messages.stream(model="m", max_tokens=99, messages=[{"role": "user", "content": prompt}]) as stream:
        blocks = stream.get_final_message().content
    for block in blocks:
        if block.type == "tool_use":
            call("/refunds", block.input)
    return json.loads(call("/v1beta/interactions", {"model": "g", "input": prompt}))["steps"][1]["content"][0]["text"]
"""


@pytest.mark.slow
def test_each_backend_is_called_once_and_the_finding_replays_offline(here, backend):
    answers = {
        "invoke-with-response-stream": reply("invoke_claude", streamed=True, tool=True),
        "refunds": whole({"refunded": True}),
        "interactions": reply("gemini_interactions"),
    }
    backend.answer = lambda seen: answers[seen.target.rpartition("/")[2]]
    Path("my_agent.py").write_text(PRELUDE + AGENT)
    agent = {"module": "my_agent:answer", "env": {"BACKEND": backend.http}}
    write_suite(agent, tools={"get_order": {"path": "/refunds", "writes": True}})
    others = ",".join(name for name in FAULTS if name != "duplicate_tool_call")
    done = run("--skip", others, "--budget", 0, "--concurrency", 1, "--out", "out", command="hunt")

    assert [finding["outcome"] for finding in done.results["findings"]] == ["duplicate_write"]
    assert (len(backend.seen), done.results["cost"]["live_tokens"]) == (3, 2 * 21)

    backend.stop()
    assert list(run("out/findings", command="replay").outcomes.values()) == ["duplicate_write"]
