"""Options that several commands share, and exit statuses."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INCONCLUSIVE = 3


def option(flag: str, text: str, *aliases: str, **settings: Any) -> Any:
    """An option that is also a STORMPROXY_* variable."""
    variable = "STORMPROXY_" + flag.removeprefix("--").upper().replace("-", "_")
    return typer.Option(flag, *aliases, help=text, envvar=variable, show_envvar=False, **settings)


def each(values: list[str] | None) -> list[str]:
    """A repeatable option's values, which may also be joined by commas."""
    return [
        part.strip()
        for value in values or ()
        # os.path.isfile is used because Path.is_file raises an error if the text is too long for a file name.
        for part in ([value] if os.path.isfile(value) else value.split(","))  # noqa: PTH113
        if part.strip()
    ]


Profiles = Annotated[
    list[str] | None,
    option("--profile", "A built-in profile, or a file. May be repeated.", "-p", metavar="NAME|FILE"),
]
Seed = Annotated[int | None, option("--seed", "Repeat an earlier run's random choices.", metavar="N")]
Listen = Annotated[
    str | None, option("--listen", "The proxy's address. [default: 127.0.0.1:8080]", metavar="HOST:PORT")
]
Control = Annotated[
    str | None,
    option(
        "--control", "The address of /metrics and the API. [default: 127.0.0.1:8090]", metavar="HOST:PORT"
    ),
]
ControlToken = Annotated[str | None, option("--control-token", "The control API's token.", metavar="TOKEN")]
ProxyAuth = Annotated[
    str | None, option("--proxy-auth", "The credentials that the proxy asks for.", metavar="USER:PASSWORD")
]
UpstreamCa = Annotated[
    Path | None, option("--upstream-ca", "Also trust this authority for backends.", metavar="FILE")
]
StateDirectory = Annotated[
    Path | None, option("--state-dir", "Where the CA and sessions are kept.", metavar="DIR")
]
Config = Annotated[
    Path | None,
    option("--config", "The suite. [default: stormproxy.yaml, or flakestorm.yaml]", "-c", metavar="SUITE"),
]
Out = Annotated[
    Path | None, option("--out", "For reports and sessions. [default: stormproxy-runs/TIME]", metavar="DIR")
]
GroupByOption = Annotated[
    str,
    option("--group-by", "What tells one conversation from another.", metavar="auto|traceparent|header:NAME"),
]
Json = Annotated[Path | None, option("--json", "Write the results here.", metavar="FILE")]
Html = Annotated[Path | None, option("--html", "Write the HTML report here.", metavar="FILE")]
Junit = Annotated[Path | None, option("--junit", "Write JUnit XML here.", metavar="FILE")]
Markdown = Annotated[
    Path | None, option("--markdown", "Write a summary for a pull request here.", metavar="FILE")
]
Concurrency = Annotated[int | None, option("--concurrency", "Trials at a time.", min=1, metavar="N")]
Quiet = Annotated[bool, option("--quiet", "Print no progress.", "-q")]
RedactKeep = Annotated[
    list[str] | None,
    option("--redact-keep", "A field that holds no secret. May be repeated.", metavar="FIELD"),
]
RedactAlso = Annotated[
    list[str] | None,
    option("--redact-also", "A field whose value is always removed. May be repeated.", metavar="FIELD"),
]
NoProbe = Annotated[
    bool,
    option("--no-probe", "Leave the agent's stdio MCP servers and its functions out of the proxy's sight."),
]
StartServices = Annotated[
    bool, typer.Option("--start-services", help="Run the descriptor's `startup` commands.")
]
