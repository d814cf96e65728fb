"""Installed libraries that can tell whether a fork server imported them."""

import textwrap
from pathlib import Path

LIBRARIES = Path("site-packages")
_PRELUDE = """\
import os
importer = os.getpid()
def is_shared(): return importer != os.getpid()
"""


def write_library(name, code=""):
    LIBRARIES.mkdir(exist_ok=True)
    (LIBRARIES / f"{name}.py").write_text(_PRELUDE + textwrap.dedent(code))
