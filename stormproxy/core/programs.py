"""Finding the programs that users name."""

import errno
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from stormproxy.core.errors import reason


def find_program(name: str, environment: Mapping[str, str], folder: Path = Path()) -> str:
    """Find a program as a shell in that folder would. If it is not on PATH, look beside our own Python."""
    if os.sep in name:
        path = (folder / Path(name).expanduser()).absolute()
        path.stat()
        return str(path)
    places = os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if found := shutil.which(name, path=places):
        return str(Path(found).absolute())
    raise FileNotFoundError(errno.ENOENT, "it is not on PATH")


def cannot_start(command: Sequence[str], error: OSError) -> str:
    return (
        f"cannot run {shlex.quote(command[0])}: {reason(error)}. Check the name, and that it is executable."
    )
