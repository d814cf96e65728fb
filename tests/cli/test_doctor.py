import json
import re
import shutil
import venv

import pytest

from tests.support.proxy import stormproxy


def statuses(done):
    return {name: status for status, name in re.findall(r"^  (\w+) +(\S+(?: \S+)*)", done.stdout, re.M)}


@pytest.mark.slow
def test_clients_that_follow_the_variables_are_told_from_those_that_do_not():
    done = stormproxy("doctor")
    found = statuses(done)
    assert {
        found[name]
        for name in ("openai", "anthropic", "google-genai", "boto3", "ollama", "curl", "websockets")
    } == {"ok"}
    assert (found["aiohttp"], "trust_env=True" in done.stdout, done.returncode) == ("bypasses", True, 0)
    assert not shutil.which("node") or re.search(r"bypasses +Node's WebSockets .* --reverse", done.stdout)


def test_a_shell_that_is_half_set_up_is_tried_as_it_is(here):
    venv.create("bare", symlinks=True)
    bare = ("doctor", "--python", "bare/bin/python")
    variables = json.loads(stormproxy("env", "--format", "json").stdout)
    assert statuses(stormproxy(*bare, env=variables))["urllib"] == "ok"

    done = stormproxy(*bare, env={"HTTP_PROXY": variables["HTTP_PROXY"]})
    assert re.search(r"bypasses +urllib +HTTPS went straight", done.stdout)
    assert (done.returncode, "openai" in statuses(done)) == (1, False)

    done = stormproxy(
        *bare, env={name: value for name, value in variables.items() if "proxy" in name.lower()}
    )
    assert (statuses(done)["urllib"], "Set SSL_CERT_FILE=" in done.stdout) == ("distrusts", True)
