"""Makes the proxy quick to start, and keeps garbage collection from delaying traffic."""

import gc
import importlib
import os

_ALLOCATIONS_BETWEEN_COLLECTIONS = 5000


def begin_loading() -> None:
    """Call this before the rest of the proxy is imported."""
    gc.disable()
    # aiohttp parses every root certificate on import, for a client that we never use. It is given none.
    roots, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if roots is None else {"SSL_CERT_FILE": roots})


def finish_loading() -> None:
    """Exempt what was loaded from garbage collection, because each collection pauses every stream."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
