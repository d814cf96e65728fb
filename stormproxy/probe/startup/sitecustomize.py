"""Python runs this as it starts, because stormproxy puts this folder first on PYTHONPATH."""

import os
import sys

_FOLDER = os.path.dirname(__file__)
_PACKAGE = "_stormproxy_probe"


def _install_probe() -> None:
    # The probe gets a name of its own, since the agent's environment may lack stormproxy or have another version.
    package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    package.__path__ = [os.path.dirname(_FOLDER)]
    __import__(f"{_PACKAGE}.hooks").hooks.install(os.environ)
    if "STORMPROXY_FORK_SERVER" in os.environ:
        __import__(f"{_PACKAGE}.fork_server").fork_server.install()


def _run_hidden_module() -> None:
    """Run the `sitecustomize` that this one hides, if there is one."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
try:
    _install_probe()
finally:
    _run_hidden_module()
