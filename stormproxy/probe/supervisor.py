"""Runs one command, and ends everything that it started as soon as stormproxy hangs up or is killed.

A process group is not enough, because MCP clients and browsers start children in sessions of their own.
This file runs as a script for each start of an agent, so it imports as little as it can. A fork server
runs it too, in the agent's own Python.

Over the socket it receives the command. It answers with two lines: 0 or the errno of a failed start,
and later the exit status. Any further byte that it receives is the number of a signal to send.
"""

# ruff: noqa: SIM105 (contextlib is slow to import)

import _thread
import ctypes
import marshal
import os
import sys

_PR_SET_CHILD_SUBREAPER = 36
_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25


def take_charge(socket: int) -> tuple[list[str], dict[str, str], list[int], list[str]]:
    """Returns the command, its variables, the descriptors that it inherits, and stormproxy's import path."""
    os.set_inheritable(socket, False)
    with open(socket, "rb", closefd=False) as connection:
        command, environment, shared, import_path = marshal.load(connection)
    if sys.platform == "linux":
        # Orphans then become children of this process, and not of init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return command, environment, shared, import_path


def supervise(socket: int) -> None:
    command, environment, shared, sys.path[:] = take_charge(socket)
    try:
        # Python ignores these two signals, and the command must not inherit that.
        pid = os.posix_spawn(command[0], command, environment, setpgroup=0, setsigdef=(_SIGPIPE, _SIGXFSZ))
    except OSError as error:
        _report(socket, error.errno or 1)
        return
    for descriptor in shared:
        os.close(descriptor)
    watch(pid, socket)


def watch(pid: int, socket: int) -> None:
    _report(socket, 0)
    children_left = _thread.allocate_lock()
    children_left.acquire()
    _thread.start_new_thread(_reap, (pid, socket, children_left))
    try:
        while number := os.read(socket, 1):
            _signal_group(pid, ord(number))
    except OSError:
        pass
    _signal_group(pid, _SIGKILL)
    # A child may fork while it is being killed, so this repeats until none is left.
    for _ in range(200):
        if children_left.acquire(timeout=0.01):
            break
        _kill_descendants()


def _reap(command_pid: int, socket: int, children_left: _thread.LockType) -> None:
    try:
        while True:
            pid, status = os.wait()
            if pid == command_pid:
                _report(socket, os.waitstatus_to_exitcode(status))
    except ChildProcessError:
        children_left.release()


def _report(socket: int, number: int) -> None:
    try:
        os.write(socket, b"%d\n" % number)
    except OSError:
        pass


def _signal_group(pid: int, number: int) -> None:
    try:
        os.killpg(pid, number)
    except OSError:
        pass


def _kill_descendants() -> None:
    for pid in _descendants():
        try:
            os.kill(pid, _SIGKILL)
        except OSError:
            pass


def _descendants() -> list[int]:
    if sys.platform != "linux":
        import psutil

        return [child.pid for child in psutil.Process().children(recursive=True)]
    # Under a fork server this is the agent's Python, which may lack psutil.
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, IndexError):
            pass
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return family[1:]


if __name__ == "__main__":
    supervise(int(sys.argv[1]))
    os._exit(0)
