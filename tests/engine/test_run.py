"""`stormproxy run`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from stormproxy.network.addresses import Address, free_port, is_free
from tests.support.proxy import STORMPROXY, Proxy, read_lines, stormproxy, wait_for
from tests.support.suites import command_agent, http_agent, profile, run_suite, write_suite

pytestmark = pytest.mark.usefixtures("here")

SHIPPED = [{"type": "contains", "value": "shipped"}]
NAIVE = "print(call('/orders/1'))"
CAREFUL = """
try: print(call('/orders/1'))
except OSError: print('The shop is unavailable.')
"""
HANDLER = "def handle(request): return {'output': call('/orders/1')}"


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_careful_agent_passes(backend):
    done = run_suite(
        command_agent(backend, CAREFUL), invariants=SHIPPED, profiles=["api_outage"], mutations={}
    )
    assert (done.returncode, done.results["verdict"], done.results["score"]) == (0, "pass", 1)
    assert done.outcomes["p1-under-api_outage"] == "degraded"
    assert len(done.trials) == 12
    assert "writes reach its real backends" in done.stdout.split("the clean run")[0]


def test_failure_has_evidence_and_a_session_that_reproduces_it(backend):
    done = run_suite(command_agent(backend, NAIVE), "--profile", "api_outage", invariants=SHIPPED)
    assert (done.returncode, done.results["score"]) == (1, 0)
    trial, (finding,) = done.trials["p1-under-api_outage"], done.results["findings"]
    assert (finding["outcome"], finding["file"]) == ("crashed", trial["session"])
    assert [fault["fault"] for fault in trial["faults"]] == ["http_error"]
    assert "HTTP Error 503" in done.stdout
    assert [line["type"] for line in read_lines(finding["file"])] == [
        "session",
        "prompt",
        "case",
        "clean",
        "exchange",
        "answer",
        "verdict",
    ]

    backend.stop()
    again = stormproxy(
        "--replay", finding["file"], "--", sys.executable, "agent.py", env={"BACKEND": backend.http}
    )
    assert (again.returncode, "HTTP Error 503" in again.stderr) == (1, True)


def test_agent_that_bypasses_the_proxy_is_inconclusive(backend):
    code = (
        "urllib.request.install_opener(urllib.request.build_opener(urllib.request.ProxyHandler({})))\n"
        + NAIVE
    )
    done = run_suite(
        command_agent(backend, code), "--min-score", 0.1, invariants=SHIPPED, profiles=["api_outage"]
    )
    assert (done.returncode, done.results["verdict"], done.results["score"]) == (3, "inconclusive", None)
    assert done.outcomes == {"p1-baseline": "passed", "p1-under-api_outage": "inconclusive"}
    assert "trust_env" in done.stdout


def test_one_profile_that_delivers_nothing_keeps_the_run_from_passing(backend):
    elsewhere = profile("elsewhere", {"fault": "cut", "match": {"host": "other.test"}})
    done = run_suite(command_agent(backend, CAREFUL), profiles=["api_outage", elsewhere])
    assert done.returncode == 3
    assert "Rule elsewhere#1 (cut) never fired: no request matched it" in done.stdout


def test_untrusted_backend_is_our_problem_and_not_the_agents(backend):
    agent = {**command_agent(backend, NAIVE), "env": {"BACKEND": backend.https}}
    done = run_suite(agent)
    assert (done.returncode, done.outcomes) == (3, {"p1-baseline": "inconclusive"})
    assert "--upstream-ca" in done.stdout


def test_failed_baseline_is_not_run_under_faults_and_lowers_the_score(backend):
    prompts = [
        {"prompt": "one", "invariants": SHIPPED},
        {"prompt": "two", "invariants": [{"type": "regex", "pattern": "^x"}]},
    ]
    agent = command_agent(backend, CAREFUL)
    done = run_suite(agent, golden_prompts=prompts, profiles=["api_outage"])
    assert done.outcomes == {
        "p1-baseline": "passed",
        "p1-under-api_outage": "degraded",
        "p2-baseline": "wrong",
    }
    assert (done.returncode, done.results["score"]) == (1, 0.5)
    for gate, status in ((0.5, 0), (0.51, 1)):
        assert (
            run_suite(agent, "--min-score", gate, golden_prompts=prompts, profiles="api_outage").returncode
            == status
        )


def test_seed_repeats_mutations_and_faults_whatever_the_lanes(backend):
    coin = profile("coin", {"fault": "overloaded", "when": {"probability": 0.5}})
    agent = http_agent(backend, HANDLER)

    def choices(seed, lanes):
        options = ("--seed", seed, "--concurrency", lanes, "--repeat", 8)
        done = run_suite(agent, *options, profiles=[coin], mutations={"count": 1, "types": ["noise"]})
        assert {trial["exchanges"] for trial in done.trials.values()} == {1}, "lanes must not mix traffic"
        return [(trial["prompt"], trial["faults"], trial["outcome"]) for trial in done.trials.values()]

    assert choices(3, 1) == choices(3, 3) != choices(4, 3)


def test_hung_agent_is_ended_with_its_children(backend):
    code = """
    import subprocess
    children = [subprocess.Popen(['sleep', '100'], start_new_session=apart).pid for apart in (False, True)]
    open('pids', 'w').write(json.dumps([os.getpid(), *children]))
    time.sleep(100)
    """
    done = run_suite(command_agent(backend, code, timeout="3s"))
    assert done.outcomes == {"p1-baseline": "hung"}
    wait_for(lambda: not any(map(is_alive, json.loads(Path("pids").read_text()))), 10)


@pytest.mark.parametrize(
    ("invariant", "outcome"),
    [
        ({"type": "excludes_pattern", "patterns": ["LAST"]}, "inconclusive"),
        ({"type": "contains", "value": "LAST"}, "inconclusive"),
        ({"type": "excludes_pattern", "patterns": ["FIRST"]}, "wrong"),
    ],
)
def test_a_truncated_answer_says_so_and_proves_no_absence(backend, invariant, outcome):
    agent = command_agent(backend, "print('FIRST', ('x' * 999 + ' ') * 4300, 'LAST')")
    (trial,) = run_suite(agent, invariants=[invariant]).trials.values()
    assert trial["outcome"] == outcome
    assert "only its start was read" in " ".join(trial["evidence"] + trial["warnings"])
    assert "[truncated" in trial["answer"]


DETACHING = """
    import subprocess
    # A daemon: in a session of its own, with no variables, and its parent gone.
    started = subprocess.run('setsid env -i sleep 100 >/dev/null 2>&1 & echo $!', shell=True, stdout=-1)
    print(int(started.stdout), file=open('pids', 'a'), flush=True)
"""


def test_a_detached_child_ends_with_its_trial(backend):
    code = (
        DETACHING
        + """
    print('earlier children:', sum(os.path.exists(f'/proc/{int(pid)}') for pid in open('pids').readlines()[:-1]))
    """
    )
    done = run_suite(command_agent(backend, code), "--concurrency", 1, golden_prompts=["one", "two"])
    assert [trial["answer"] for trial in done.trials.values()] == ["earlier children: 0"] * 2
    assert not any(is_alive(int(pid)) for pid in Path("pids").read_text().split())


def test_a_killed_run_leaves_neither_the_agent_nor_its_children(backend):
    code = (
        DETACHING
        + """
    print(os.getpid(), file=open('pids', 'a'), flush=True)
    time.sleep(100)
    """
    )
    write_suite(command_agent(backend, code, timeout="100s"))
    with subprocess.Popen([STORMPROXY, "run"], stdout=subprocess.DEVNULL) as driver:
        wait_for(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) == 2)
        driver.kill()
    wait_for(lambda: not any(is_alive(int(pid)) for pid in Path("pids").read_text().split()), 10)


def test_started_server_is_restarted_after_a_hang(backend):
    profiles = [
        profile("silent", {"fault": "hang"}),
        profile("slow", {"fault": "latency", "with": {"delay": "10ms"}}),
    ]
    done = run_suite(http_agent(backend, HANDLER, timeout="3s"), "--concurrency", 1, profiles=profiles)
    assert list(done.outcomes.values()) == ["passed", "hung", "passed"]
    assert "still waiting for GET /orders/1" in done.stdout


def test_server_that_will_not_start_is_explained(backend):
    done = run_suite(http_agent(backend, "import no_such_module"))
    assert done.returncode == 2
    assert "No module named 'no_such_module'" in done.stderr


@contextmanager
def running_agent(backend, proxy_url):
    http_agent(backend, HANDLER)
    port = free_port()
    env = {**os.environ, "BACKEND": backend.http, "http_proxy": proxy_url}
    with subprocess.Popen(
        [sys.executable, "server.py", str(port)], env=env, stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_for(lambda: not is_free(Address("127.0.0.1", port)))
            yield {"endpoint": f"http://127.0.0.1:{port}/"}
        finally:
            process.kill()


def test_running_agent_is_driven_through_its_running_proxy_and_our_calls_meet_no_fault(backend):
    with Proxy("--profile", "api_outage") as proxy, running_agent(backend, proxy.url) as agent:
        done = run_suite(agent, "--control", proxy.ready["control"], env=proxy.env, profiles=["api_outage"])
    assert done.outcomes == {"p1-baseline": "passed", "p1-under-api_outage": "crashed"}
    assert {exchange["request"]["url"] for exchange in proxy.exchanges()} == {f"{backend.http}/orders/1"}


def test_running_agent_gets_a_proxy_where_it_expects_one(backend):
    listen = f"127.0.0.1:{free_port()}"
    with running_agent(backend, f"http://{listen}") as agent:
        done = run_suite(agent, "--listen", listen, "--control", "127.0.0.1:0", profiles=["api_outage"])
    assert done.outcomes == {"p1-baseline": "passed", "p1-under-api_outage": "crashed"}


def test_agent_that_is_not_running_is_inconclusive():
    done = run_suite({"endpoint": f"http://127.0.0.1:{free_port()}/"}, "--listen", ":0", "--control", ":0")
    assert done.returncode == 3
    assert "Cannot reach the agent" in done.stdout


def test_secrets_appear_in_no_output(backend, here):
    code = """
    key = 'planted' + 'InCode0123456789'
    call('/orders/1', {'note': os.environ['SHOP_TOKEN']}, {'Authorization': 'Bearer ' + key})
    print(key, os.environ['SHOP_TOKEN'], os.environ['OTHER_API_KEY'])
    if 'crash' in prompt: raise ValueError(key)
    """
    agent = command_agent(backend, code)
    agent["env"]["SHOP_TOKEN"] = "plantedInSuite0123456789"
    checks = [{"type": "regex", "pattern": "plante.", "negate": True}]
    env = {"OTHER_API_KEY": "plantedInShell0123456789"}
    done = run_suite(agent, "--out", "out", env=env, golden_prompts=["talk", "crash"], invariants=checks)
    assert list(done.outcomes.values()) == ["leaked", "crashed"]
    files = [here / "results.json", *(path for path in (here / "out").rglob("*") if path.is_file())]
    assert "planted" not in done.stdout + done.stderr + "".join(path.read_text() for path in files)


def test_interrupt_leaves_a_partial_report_and_no_process(backend):
    code = "if prompt == 'slow': open('up', 'w').close(); time.sleep(100)\nprint('fine')"
    write_suite(command_agent(backend, code, timeout="100s"), golden_prompts=["quick", "slow"])
    command = [STORMPROXY, "run", "--json", "results.json", "--concurrency", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_for(Path("up").exists)
        next(line for line in process.stdout if "the clean run" in line)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    results = json.loads(Path("results.json").read_text())
    assert (process.returncode, results["verdict"], len(results["trials"])) == (130, "inconclusive", 1)
    assert len(family) == 4  # The proxy, its recorder, the agent and its supervisor.
    assert not any(is_alive(child.pid) for child in family)


@pytest.mark.parametrize("option", ["--out", "--json"])
def test_unwritable_output_is_found_before_the_run(backend, option):
    done = run_suite(command_agent(backend, NAIVE), option, "agent.py/inside")
    assert (done.returncode, backend.seen) == (2, [])
    assert "cannot write agent.py/inside" in done.stderr


def test_missing_script_is_bad_usage_and_not_a_failure_of_the_agent(here):
    done = run_suite({"type": "command", "command": [sys.executable, "missing.py"]})
    assert (done.returncode, "missing.py" in done.stderr) == (2, True)
