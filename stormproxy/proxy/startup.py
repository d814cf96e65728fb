"""What makes a proxy's process quick to start, and keeps its garbage collector out of the traffic's way."""

import gc
import importlib
import os

_ALLOCATIONS_BETWEEN_COLLECTIONS = 5000


def begin_loading() -> None:
    """Call this before the rest of the proxy is imported."""
    gc.disable()
    # aiohttp's client, which a proxy never uses, parses every root certificate as it is imported.
    roots, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if roots is None else {"SSL_CERT_FILE": roots})


def finish_loading() -> None:
    """Each search for garbage holds up every stream. What was loaded lives as long as we do."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
