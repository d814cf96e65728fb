"""Runs `stormproxy scenario` in the test's own process."""

from typer.testing import CliRunner

from stormproxy.cli.scenario import app


def scenario(*arguments, typed=""):
    """Returns what it printed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output
