"""Faults, recording and replay inside a user's own mitmdump or mitmweb. `Stormproxy` is public."""

from stormproxy.proxy.mitm.addon import Stormproxy

__all__ = ["Stormproxy"]
