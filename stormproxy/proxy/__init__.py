"""The running proxy. Only `mitm` imports mitmproxy."""
