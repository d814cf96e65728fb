import os
import shutil
import subprocess

import pytest


@pytest.fixture
def own_network():
    """This thread, and whatever it starts, moves to a network namespace that has only loopback."""
    if not (hasattr(os, "unshare") and shutil.which("ip")):
        pytest.skip("it needs Linux and iproute2")
    with open("/proc/thread-self/ns/net") as home:  # noqa: PTH123
        try:
            os.unshare(os.CLONE_NEWNET)
        except PermissionError:
            pytest.skip("it needs the right to make a network namespace")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            os.setns(home, os.CLONE_NEWNET)
