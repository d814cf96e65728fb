import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.backend import whole
from tests.support.proxy import FREE_PORTS, STORMPROXY, Proxy, read_lines, stormproxy

FETCH = "import sys, urllib.request as r\ntry: print(r.urlopen(sys.argv[1]).status)\nexcept OSError as e: print(e)"


def test_banner_lines_and_summary(backend, tmp_path):
    command = [STORMPROXY, "--profile", "api_outage", "--state-dir", tmp_path, *FREE_PORTS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            banner = ""
            while "NODE_USE_ENV_PROXY" not in banner:
                banner += process.stdout.readline() or pytest.fail(banner)
            exports = "\n".join(line for line in banner.splitlines() if "export " in line)
            script = f'{exports}\ncurl -qs -o /dev/null -w "%{{http_code}}" {backend.https}/orders'
            assert subprocess.run(["sh", "-c", script], capture_output=True).stdout == b"503"
        finally:
            process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert process.returncode == 0
    assert "/metrics" in banner and "stormproxy ui --control 127.0.0.1:" in banner
    assert f"stormproxy ui {tmp_path}/sessions/" in rest
    assert str(next((tmp_path / "sessions").iterdir())) in banner
    assert f"GET {backend.https}/orders → 503" in rest
    assert f"Hosts faulted: {backend.https[8:]} (1)" in rest
    assert "Rule api_outage#2 (overloaded) never fired" in rest
    assert (tmp_path / "ca-key.pem").stat().st_mode & 0o777 == 0o600
    assert b"PRIVATE" not in (tmp_path / "ca.pem").read_bytes()


def test_command_runs_through_the_proxy_and_keeps_its_own_output(backend):
    done = stormproxy(
        "--profile", "api_outage", "--", sys.executable, "-c", FETCH, backend.https, env={"no_proxy": "*"}
    )
    assert (done.returncode, done.stdout) == (0, "HTTP Error 503: Service Unavailable\n")
    assert "1 fault delivered" in done.stderr


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -9 $$", 137), ("true", 3)])
def test_commands_status_is_passed_on_but_success_needs_traffic(script, status):
    done = stormproxy("--no-record", "--", "sh", "-c", script)
    assert done.returncode == status
    assert "No traffic reached the proxy" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_command(number):
    script = "import signal, sys, time\nfor n in (2, 15): signal.signal(n, lambda n, _: sys.exit(40 + n))\n"
    command = [STORMPROXY, "--no-record", "--", sys.executable, "-uc", script + "print('up'); time.sleep(60)"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == 40 + number


def test_options_are_also_variables_and_a_seed_repeats_the_faults(backend, tmp_path):
    profile = tmp_path / "coin.yaml"
    profile.write_text("rules: [{fault: overloaded, when: {probability: 0.5}}]")

    def statuses(seed):
        env = {"STORMPROXY_PROFILE": str(profile), "STORMPROXY_SEED": seed}
        with Proxy(env=env) as proxy, proxy.client() as client:
            assert read_lines(proxy.ready["session"])[0]["seed"] == int(seed)
            return [client.get(backend.http).status_code for _ in range(20)]

    assert statuses("5") == statuses("5") != statuses("6")


def test_env_prints_what_a_shell_can_evaluate(tmp_path):
    folder = tmp_path / "it's a $folder"
    printed = stormproxy("--state-dir", folder, "env", "--listen", "0.0.0.0:9").stdout
    shown = subprocess.run(
        ["sh", "-c", f'{printed}\necho "$https_proxy"; echo "$SSL_CERT_FILE"'], capture_output=True
    )
    url, bundle = shown.stdout.decode().splitlines()
    assert url == "http://127.0.0.1:9"
    assert (folder / "ca.pem").read_text() in Path(bundle).read_text()
    assert Path(bundle).read_text().count("BEGIN") > 20, "the usual roots must stay trusted"


def test_secrets_appear_nowhere(backend, tmp_path):
    planted = [f"planted{number}Secret0123456789" for number in range(9)]
    token = {"access_token": planted[0], "echo": f"you sent {planted[1]}", "max_tokens": 7}
    backend.answer = whole(token, headers=[("set-cookie", f"session={planted[2]}; Path=/")])
    with Proxy("--state-dir", tmp_path, env={"MY_API_KEY": planted[8]}) as proxy, proxy.client() as client:
        headers = {
            "authorization": f"Bearer {planted[1]}",
            "x-api-key": planted[3],
            "cookie": f"id={planted[4]}",
        }
        response = client.post(
            f"{backend.http}/a?key={planted[5]}", headers=headers, json={"password": planted[6]}
        )
        client.post(f"{backend.http}/{planted[8]}", data={"client_secret": planted[7]})
        metrics = proxy.control.get("/metrics").text
    assert response.json() == token, "the agent itself gets the real thing"
    session = Path(proxy.ready["session"])
    everything = proxy.output + metrics + session.read_text() + stormproxy("show", session, "-e", 1).stdout
    assert "planted" not in everything
    assert json.loads(proxy.exchanges()[0]["response"]["body"])["max_tokens"] == 7


@pytest.mark.parametrize("option", ["--listen", "--control"])
def test_busy_port(option, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = stormproxy(*FREE_PORTS, option, f"127.0.0.1:{busy.getsockname()[1]}", "--state-dir", tmp_path)
    assert done.returncode == 2
    assert f"already in use. Stop what is using it, or choose another address with {option}" in done.stderr
    assert not (tmp_path / "sessions").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profile", "api_outag"], "did you mean 'api_outage'?"),
        (["--profile", "missing.yaml"], "missing.yaml: cannot read it"),
        (["--state-dir", "file/state"], "cannot use the state folder"),
        (["--record", "file/session.jsonl"], "cannot record to file/session.jsonl"),
        (["--record", "file"], "never overwritten"),
        (["--replay", "file"], "file:1: not a stormproxy session"),
        (["--upstream-ca", "file"], "holds no valid certificate"),
        (["--reverse", "8001"], "PORT=URL"),
        (["--listen", "nowhere"], "HOST:PORT"),
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--"], "nothing follows"),
        (["profiles"], "`profiles` has no option"),
    ],
)
def test_bad_usage_is_explained(here, arguments, message):
    (here / "file").write_text("precious")
    done = stormproxy(*FREE_PORTS, *arguments, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr
    assert (here / "file").read_text() == "precious"


def test_help_loads_nothing_heavy():
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([STORMPROXY, "--help"], capture_output=True, text=True, env=env)
    assert "--profile" in done.stdout
    assert not {"mitmproxy", "openai", "pydantic", "aiohttp"} & set(done.stderr.split())


def test_under_nohup_the_command_ignores_a_hang_up_too():
    script = "import signal; print(signal.getsignal(signal.SIGHUP).name)"
    done = stormproxy(
        "--", sys.executable, "-c", script, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    assert done.stdout == "SIG_IGN\n"


def test_a_command_with_no_dashes_before_it_is_told_the_cure():
    done = stormproxy("--profile", "api_outage", "sh", "agent.sh")
    assert (done.returncode, "put `--` before it" in done.stderr) == (2, True)
