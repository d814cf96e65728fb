"""The limit on open files. Each request in flight takes two: the client's socket and the backend's."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# macOS calls its hard limit unlimited, but may refuse a soft limit above the second of these.
_TARGETS = (1 << 20, 10240)
_INHERITED = resource.getrlimit(resource.RLIMIT_NOFILE)

# How many files must stay free. Clients are refused first, so that those already let in can still be served.
SPARE_AT_ACCEPT = 64
SPARE_AT_REFUSAL = 40
# The last few are for the control port and the session.
SPARE_AT_DIAL = 16

OUT_OF_FILES = (
    "the proxy has reached its limit on open files, and is refusing connections. "
    "Raise the hard limit (ulimit -Hn, or a container's nofile), or send fewer requests at once."
)


def raise_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for target in _TARGETS:
        wanted = target if hard == resource.RLIM_INFINITY else min(target, hard)
        if soft == resource.RLIM_INFINITY or wanted <= soft:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


@contextmanager
def inherited_limit() -> Iterator[None]:
    """Start the user's command within this, so that it has the limit that it would have had without us."""
    raised = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, _INHERITED)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, raised)


def has_room(spare: int) -> bool:
    """Whether more than `spare` file descriptors are still free."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        # A new file always gets the lowest free number.
        lowest = os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return False
    os.close(lowest)
    # A very low limit keeps proportionally fewer spare.
    return limit == resource.RLIM_INFINITY or lowest < limit - min(spare, limit * spare // 256)
