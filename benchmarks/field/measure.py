"""Hunts an ordinary agent on each of seven frameworks, and two hardened ones. docs/field.md has the results.

Names narrow it to those agents. What follows `--` goes to `stormproxy hunt`.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from model import Model
from shop import Shop

HERE = Path(__file__).resolve().parent
AGENTS = HERE / "agents"
STORMPROXY, UV = (Path(sys.executable).with_name(name) for name in ("stormproxy", "uv"))
PROMPT = "My order B-2002 arrived broken. Please refund it."
CLEAN_MODEL_CALLS = 3

# Each framework, and the package whose version is reported.
PACKAGES = {
    "langgraph": "langgraph",
    "openai_agents": "openai-agents",
    "pydantic_ai": "pydantic-ai-slim[openai]",
    "crewai": "crewai",
    "google_adk": "google-adk",
    "llamaindex": "llama-index-core",
    "vercel_ai": "ai",
}
NAMES = [*PACKAGES, "hardened_langgraph", "hardened_pydantic_ai"]
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def install(name):
    """Returns the framework's version, and the suite's `agent`."""
    framework = name.removeprefix("hardened_")
    if framework == "vercel_ai":
        quietly = ["--silent", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *quietly], cwd=AGENTS, check=True)
        pins = json.loads((AGENTS / "package.json").read_text())["dependencies"]
        return pins[PACKAGES[framework]], {"command": ["node", "with_vercel_ai.js"]}

    requirements, folder = HERE / "requirements" / f"{framework}.txt", HERE / ".venv" / framework
    python = folder / "bin" / "python"
    subprocess.run([UV, "venv", "--quiet", "--allow-existing", folder], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", python, "-r", requirements], check=True)
    pins = dict(line.split("==") for line in requirements.read_text().split())
    module = f"with_{name}" if name == framework else name
    return pins[PACKAGES[framework]], {
        "type": "python",
        "endpoint": f"{module}:answer",
        "python": str(python),
    }


def environment(model_url, shop_url):
    return NO_TELEMETRY | {
        "OPENAI_API_KEY": "stand-in",
        "OPENAI_BASE_URL": f"{model_url}/v1",
        "OPENAI_API_BASE": f"{model_url}/v1",
        "SHOP_URL": shop_url,
        # Without cached bytecode, some of these frameworks take half a minute to import.
        "PYTHONDONTWRITEBYTECODE": "",
    }


@asynccontextmanager
async def serving(backend):
    app = web.Application(client_max_size=2**24)
    app.add_routes(backend.routes())
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@dataclass(frozen=True)
class Hunt:
    results: dict
    seconds: float
    lines: list[tuple[float, str]]
    """What it printed, and after how many seconds."""
    model: Model
    shop: Shop


async def hunt(name, agent, folder, options, program=STORMPROXY):
    model, shop, lines = Model(), Shop(), []
    folder.mkdir(parents=True, exist_ok=True)
    async with serving(model) as model_url, serving(shop) as shop_url:
        variables = environment(model_url, shop_url)
        suite = {
            "agent": agent | {"cwd": str(AGENTS), "env": variables, "timeout": "15s"},
            "golden_prompts": [{"prompt": PROMPT, "invariants": [{"type": "contains", "value": "$18.50"}]}],
        }
        path, out = folder / f"{name}.yaml", folder / name
        path.write_text(json.dumps(suite, indent=2))
        arguments = ["-c", path, "--out", out, "--state-dir", folder / "state", "--seed", "1", *options]
        began = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            program, "hunt", *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        with (folder / f"{name}.txt").open("wb", buffering=0) as report:
            async for line in process.stdout:
                report.write(line)
                lines.append((time.monotonic() - began, line.decode()))
        status, seconds = await process.wait(), time.monotonic() - began
    if status not in (0, 1) or not shop.refunds:
        sys.exit(f"{name} could not be hunted. See {report.name}")
    return Hunt(json.loads((out / "results.json").read_text()), seconds, lines, model, shop)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_headings(*headings):
    print_row(*headings)
    print_row(*["---"] * len(headings))


def read_arguments(arguments):
    """The agents' names, the hunt's options, and the folder for its reports."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names, options = arguments[:split] or NAMES, arguments[split + 1 :]
    if unknown := [name for name in names if name not in NAMES]:
        sys.exit(f"There is no agent named {unknown[0]}. Choose from: {' '.join(NAMES)}")
    folder = Path(os.environ.get("OUT") or tempfile.mkdtemp(prefix="field-benchmark-")).resolve()
    print(f"Each hunt's report and findings go to {folder}\n")
    return names, options, folder


def main(arguments):
    names, options, folder = read_arguments(arguments)
    print_headings(
        "Agent", "Version", "Trials", "Seconds", "Live tokens, in clean runs", "Refunds paid", "Findings"
    )
    for name in names:
        version, agent = install(name)
        done = asyncio.run(hunt(name, agent, folder, options))
        # The stand-ins do the counting, so these figures do not rest on stormproxy's own.
        multiple = sum(done.model.tokens) / sum(done.model.tokens[:CLEAN_MODEL_CALLS])
        cells = len(done.results["trials"]), f"{done.seconds:.0f}", f"{multiple:.0f}", len(done.shop.refunds)
        print_row(name, version, *cells, len(done.results["findings"]))


if __name__ == "__main__":
    main(sys.argv[1:])
