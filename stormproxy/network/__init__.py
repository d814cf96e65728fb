"""Getting traffic to the proxy and onward: addresses, certificates, variables and corporate proxies."""
