"""The adapter to mitmproxy, which parses HTTP and TLS for us.

Its addon hooks cannot pause or cut a stream, so these modules use classes below its public API.
The version is pinned, and the tests exercise the seam on real sockets.
"""

from stormproxy.proxy.mitm.required import check_mitmproxy

# This check runs first, because importing the other modules could already fail on a missing name.
check_mitmproxy()
