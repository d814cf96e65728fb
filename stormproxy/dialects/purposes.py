"""Tells tool calls from telemetry and log-in requests, which faults should leave alone by default."""

import re
from typing import Any

from stormproxy.wire.json_values import dig
from stormproxy.wire.messages import Request, header


def _domains(*names: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|\.)(?:{'|'.join(names).replace('.', r'\.')})$")


_TELEMETRY_HOSTS = _domains(
    "smith.langchain.com",
    r"ingest(?:.\w+)?.sentry.io",
    "cloud.langfuse.com",
    "i.posthog.com",
    r"logfire(?:-\w+)?.pydantic.dev",
    r"(?:intake|agent)(?:.\w+)*.datadoghq.(?:com|eu)",
    "telemetry.crewai.com",
    "api.agentops.ai",
    "trace.wandb.ai",
    "api.segment.io",
    "in.applicationinsights.azure.com",
)
_TELEMETRY_PATHS = re.compile(
    r"/(?:v1/(?:traces|traces/ingest|metrics|logs)|runs/(?:batch|multipart)|api/\d+/(?:envelope|store)|api/public/ingestion"
    r"|api/v2/spans|v0\.\d/traces|opentelemetry\.proto\.collector\..*)/?$"
)
_CREDENTIAL_HOSTS = _domains(
    "oauth2.googleapis.com",
    "iamcredentials.googleapis.com",
    "sts.googleapis.com",
    "metadata.google.internal",
    "login.microsoftonline.com",
    r"(?:sts|oidc|portal.sso)(?:.[\w-]+)?.amazonaws.com",
    r"169.254.(?:169.254|170.2|170.23)",
)
_CREDENTIAL_PATHS = re.compile(
    r"/(?:oauth2?|oidc|auth|connect|openid-connect)/(?:[\w.-]+/)*(?:access_?)?token/?$|^/token/?$"
    r"|/\.well-known/(?:oauth-|openid-configuration|jwks)"
)
_MODEL_HOSTS = _domains(
    "api.openai.com",
    "openai.azure.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    r"bedrock-runtime.[\w-]+.amazonaws.com",
    "openrouter.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.cohere.com",
)
_GRANTS = "(?:authorization_code|refresh_token|client_credentials|password|urn[:%])"
_GRANT = re.compile(rf'(?:(?:^|&)grant_type=|"grant_type"\s*:\s*"){_GRANTS}'.encode())


def purpose_of(request: Request, body: Any) -> str:
    host, path = request.host.lower(), request.path
    if _TELEMETRY_HOSTS.search(host) or _is_export(request):
        return "telemetry"
    logs_in = (
        _GRANT.search(request.body[:8192]) or _CREDENTIAL_HOSTS.search(host) or _CREDENTIAL_PATHS.search(path)
    )
    if logs_in and request.method not in ("DELETE", "PATCH"):
        return "credentials"
    completes = path.endswith("/v1/completions") and dig(body, "model")
    return "llm" if completes or _MODEL_HOSTS.search(host) else "tool"


def _is_export(request: Request) -> bool:
    agent = header(request.headers, "user-agent").lower()
    if agent.startswith(("otel-otlp", "langsmith-", "sentry.")) or header(request.headers, "x-sentry-auth"):
        return True
    return request.method == "POST" and _TELEMETRY_PATHS.search(request.path) is not None
