"""Builds the Dockerfile with buildah, on the root filesystem that STORMPROXY_TEST_BASE names, and runs the image."""

import json
import os
import shutil
import ssl
import subprocess
from collections import Counter
from pathlib import Path

import openai
import pytest

from tests.support import chat
from tests.support.prometheus import prometheus
from tests.support.proxy import Proxy, read_lines, wait_for

BASE = os.environ.get("STORMPROXY_TEST_BASE")
# What a container runtime does for `--read-only -v VOLUME:/data`, which buildah cannot.
READ_ONLY = """
root=$1 volume=$2; shift 2
mount --bind "$root" "$root" && mount -o remount,bind,ro "$root" && mount --bind "$volume" "$root/data" &&
mount --rbind /dev "$root/dev" && mount -t proc proc "$root/proc" && exec "$@"
"""


@pytest.mark.skipif(not BASE, reason="STORMPROXY_TEST_BASE is not set; see CONTRIBUTING.md")
@pytest.mark.timeout(1200)
def test_the_image_faults_and_records_an_sdk_and_prometheus_agrees(here, backend, pki):
    def buildah(*arguments):
        command = ["buildah", "--storage-driver", "vfs", "--root", here / "store", *arguments]
        environment = os.environ | {"BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}
        return subprocess.run(
            command, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()

    blank = buildah("from", "scratch")
    buildah("copy", blank, BASE, "/")
    buildah("commit", "--rm", blank, "base")
    for name, target in (("redirect", ["--target", "redirect"]), ("proxy", [])):
        buildah(
            "build",
            "--pull-never",
            "--build-arg",
            "BASE=localhost/base",
            "-t",
            name,
            *target,
            Path(__file__).parents[2],
        )
    assert "iptables v" in buildah(
        "run", buildah("from", "localhost/redirect"), "/usr/sbin/iptables", "--version"
    )
    container, config = (
        buildah("from", "localhost/proxy"),
        json.loads(buildah("inspect", "localhost/proxy"))["Docker"]["config"],
    )
    assert (
        buildah("run", container, "id", "-u"),
        buildah("run", container, "ls", "-A", "/data", "/shared").split(),
    ) == ("1337", ["/data:", "/shared:"])

    volume, root = here / "volume", buildah("mount", container)
    volume.mkdir()
    shutil.copy(pki.ca, volume / "backends.pem")
    (volume / "faults.yaml").write_text(
        "rules: [{fault: overloaded, when: {every: 3}}, {fault: max_tokens, when: {first: 2}}]"
    )
    shutil.chown(volume, 1337, 1337)
    settings = [
        "STORMPROXY_PROFILE=/data/faults.yaml",
        "STORMPROXY_UPSTREAM_CA=/data/backends.pem",
        "STORMPROXY_EXPORT_CA=/data/roots.pem",
    ]
    inside = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        READ_ONLY,
        "sh",
        root,
        volume,
        "chroot",
        f"--userspec={config['User']}",
        root,
        "env",
        "-i",
        *config["Env"],
        *settings,
    ]
    with (
        Proxy(program=[*inside, *config["Entrypoint"]]) as proxy,
        prometheus(proxy.ready["control"]) as query,
    ):
        subprocess.run(
            [*inside, f"STORMPROXY_CONTROL={proxy.ready['control']}", *config["Healthcheck"]["Test"][1:]],
            check=True,
        )
        http = openai.DefaultHttpxClient(
            proxy=proxy.url, verify=ssl.create_default_context(cafile=volume / "roots.pem")
        )
        client = openai.OpenAI(base_url=f"{backend.https}/v1", api_key="dummy", http_client=http)
        finishes = [
            client.chat.completions.create(**chat.QUESTION).choices[0].finish_reason for _ in range(6)
        ]
        assert finishes == ["length"] * 2 + ["stop"] * 4
        wait_for(lambda: [each["value"][1] for each in query("sum(stormproxy_requests_total)")] == ["8"])
        scraped = {
            each["metric"]["fault"]: int(each["value"][1])
            for each in query("sum by (fault) (stormproxy_faults_total)")
        }
    (session,) = (volume / "sessions").iterdir()
    exchanges = read_lines(session)[1:]
    assert (
        scraped
        == Counter(fault["fault"] for each in exchanges for fault in each["faults"])
        == {"overloaded": 2, "max_tokens": 2}
    )
    assert (len(exchanges), session.stat().st_uid, proxy.process.returncode) == (8, 1337, 0)
