"""The secrets that a suite gives its agent and its services, which the proxy could not otherwise know."""

import os
import re

from stormproxy.redaction.redactor import Redactor
from stormproxy.redaction.secret_names import Hint
from stormproxy.redaction.secret_values import is_secret
from stormproxy.scenarios.transports import credentials
from stormproxy.suites.suite import Suite

# Under these names, a value that reads as words is ordinary data.
_PLAIN_FACT = re.compile(
    r"(?:id|name|model|version|tenant|user|agent|region|env|type|accept|language)$", re.I
)


def secrets_of(suite: Suite) -> tuple[str, ...]:
    spec, services = suite.agent, suite.services.services
    headers, query = getattr(spec, "headers", {}), getattr(spec, "query_params", {})
    redactor = Redactor().under(suite.redact.rules)
    redactor.learn_environment({**spec.env, "API_KEY": getattr(spec, "api_key", None) or ""})
    redactor.learn_environment(
        {name: value for name, value in os.environ.items() if redactor.fields.names(name)}
    )
    redactor.learn_environment(suite.variables)
    redactor.headers(headers.items())
    redactor.text("".join(f"&{name}={value}" for name, value in query.items()))
    redactor.text(f"{getattr(spec, 'endpoint', '')} {spec.reset_endpoint}")
    # A value that was written as ${NAME} was kept out of the suite for a reason, whatever the header is called.
    for name, sent in (*headers.items(), *query.items()):
        hint = Hint.AMBIGUOUS if _PLAIN_FACT.search(name) else Hint.PASSWORD
        for value in () if redactor.fields.names(name) else os.environ.values():
            if value in sent and "://" not in value and is_secret(hint, value):
                redactor.learn(value)
    commands = [getattr(spec, "command", None), getattr(spec, "start", None)]
    for command in filter(None, [*commands, *(service.command for service in services)]):
        redactor.learn_command(command)
    for service in services:
        for value in credentials(service.auth).values():
            redactor.learn(value.rpartition(" ")[2])
    return redactor.known
