"""The clients that are tried. Each has code that fetches `url`, and advice in case it bypasses the proxy."""

from dataclasses import dataclass

_KEY = "api_key='dummy'"
_HELLO = "model='m', messages=[{'role': 'user', 'content': 'hello'}]"
_SET_VARIABLES = 'Set every variable that `stormproxy env` prints: eval "$(stormproxy env)".'


@dataclass(frozen=True)
class Client:
    name: str
    needs: str
    """The modules to import, or the program to run."""
    code: str
    cure: str = _SET_VARIABLES
    ca_variable: str = "SSL_CERT_FILE"
    is_known_to_bypass: bool = False


PYTHON_CLIENTS = (
    Client("openai", "openai", f"openai.OpenAI(base_url=url, {_KEY}, max_retries=0).models.list()"),
    Client(
        "anthropic", "anthropic", f"anthropic.Anthropic(base_url=url, {_KEY}, max_retries=0).models.list()"
    ),
    Client(
        "google-genai",
        "google.genai",
        f"client = google.genai.Client(vertexai=False, {_KEY}, http_options={{'base_url': url}})\n"
        "client.models.get(model='m')",
    ),
    Client(
        "boto3",
        "boto3, botocore.config",
        "config = botocore.config.Config(retries={'total_max_attempts': 1}, defaults_mode='legacy')\n"
        "boto3.client('bedrock-runtime', 'us-east-1', endpoint_url=url, config=config, aws_access_key_id='dummy',\n"
        "    aws_secret_access_key='dummy').converse(modelId='m')",
        ca_variable="AWS_CA_BUNDLE",
    ),
    Client("ollama", "ollama", f"ollama.Client(url).chat({_HELLO})"),
    Client(
        "websockets",
        "websockets.sync.client",
        "websockets.sync.client.connect(url.replace('http', 'ws', 1))",
        "It follows the proxy variables from version 15. Upgrade it, or use a --reverse listener.",
        is_known_to_bypass=True,
    ),
    Client("httpx", "httpx", "httpx.get(url)"),
    Client("httpx2", "httpx2", "httpx2.get(url)"),
    Client("requests", "requests", "requests.get(url)", ca_variable="REQUESTS_CA_BUNDLE"),
    Client("urllib", "urllib.request", "urllib.request.urlopen(url)"),
    Client(
        "httpx with transport=",
        "httpx",
        "httpx.Client(transport=httpx.HTTPTransport()).get(url)",
        "Give the transport proxy=os.environ['HTTPS_PROXY'], or use a --reverse listener.",
        is_known_to_bypass=True,
    ),
    Client(
        "aiohttp",
        "aiohttp, asyncio",
        "async def get():\n    async with aiohttp.ClientSession() as session:\n        await session.get(url)\n"
        "asyncio.run(get())",
        "Write ClientSession(trust_env=True), or use a --reverse listener.",
        is_known_to_bypass=True,
    ),
    Client(
        "urllib3",
        "urllib3",
        "urllib3.PoolManager().request('GET', url, retries=False)",
        "Use urllib3.ProxyManager, or a --reverse listener.",
        is_known_to_bypass=True,
    ),
    Client(
        "MCP servers on stdio",
        "mcp.client.stdio, subprocess, sys",
        "code = 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])'\n"
        "subprocess.run([sys.executable, '-I', '-c', code, url], capture_output=True,\n"
        "    env=mcp.client.stdio.get_default_environment())",
        "Start the agent as `stormproxy -- COMMAND`, or put `stormproxy mcp --` before the server's command.",
        is_known_to_bypass=True,
    ),
)

PROGRAMS = (
    Client("curl", "curl", "--disable --silent --show-error --max-time 10", ca_variable="CURL_CA_BUNDLE"),
    Client(
        "Node's fetch",
        "node",
        '--no-warnings -e "fetch(process.argv[1]).catch(e => console.error(e.cause ?? e))"',
        "Use Node 22.21 or later with NODE_USE_ENV_PROXY=1, or a --reverse listener.",
        "NODE_EXTRA_CA_CERTS",
        is_known_to_bypass=True,
    ),
    # This opens the connection as the `ws` package does, so that the package need not be installed.
    Client(
        "Node's WebSockets",
        "node",
        "--no-warnings -e \"const url = new URL(process.argv[1]), tls = url.protocol == 'https:';"
        "require(tls ? 'https' : 'http').get(url, {headers: {connection: 'Upgrade', upgrade: 'websocket'},"
        "createConnection: () => require(tls ? 'tls' : 'net').connect(+url.port, url.hostname)})"
        ".on('error', console.error)\"",
        "The ws package, which the OpenAI and Gemini SDKs use, ignores the proxy variables. Use a --reverse listener.",
        "NODE_EXTRA_CA_CERTS",
        is_known_to_bypass=True,
    ),
)

# This script runs in the agent's own Python, which may be old and need not have stormproxy.
PYTHON_RUNNER = """
import json, socket, sys
socket.setdefaulttimeout(10)
for name, needs, code, urls in json.load(sys.stdin):
    scope, errors = {}, []
    try:
        exec("import " + needs, scope)
    except Exception:
        continue
    for url in urls:
        try:
            exec(code, dict(scope, url=url))
        except Exception as error:
            while error is not None and len(errors) < 10:
                errors.append(repr(error))
                error = error.__cause__ or error.__context__
    print(json.dumps({"client": name, "errors": " ".join(errors)}), flush=True)
"""
