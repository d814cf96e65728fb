"""Where the viewer's data comes from. A source is asked again and again whether it has anything new."""

from typing import Protocol

from stormproxy.viewer.snapshot import Snapshot


class Source(Protocol):
    def refresh(self) -> Snapshot | None:
        """None if nothing has changed. It raises a UserError if there is nothing to show."""
