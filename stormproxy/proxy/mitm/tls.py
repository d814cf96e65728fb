"""mitmproxy's options and TLS set-up, with our certificate authority."""

from pathlib import Path
from types import SimpleNamespace
from typing import cast

from mitmproxy import addonmanager, certs, master, options
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig

from stormproxy.network.certificates import Identity


def configure(authority: Identity, upstream_roots: Path) -> tuple[options.Options, TlsConfig]:
    """mitmproxy keeps its options in a global, so a process holds one proxy. No config file is read."""
    core = master.Master(options.Options())
    tls = TlsConfig()
    for addon in (Proxyserver(), tls):
        addon.load(addonmanager.Loader(core))  # type: ignore[no-untyped-call]
    core.options.update(
        connection_strategy="lazy",
        http2_ping_keepalive=0,
        ssl_verify_upstream_trusted_ca=str(upstream_roots),
    )
    # No parameters for plain Diffie-Hellman, which mitmproxy would need a file for. Every client has ECDHE.
    tls.certstore = certs.CertStore(authority.key, certs.Cert(authority.certificate), None, b"", None)  # type: ignore[arg-type]
    # Layers read options on every request, and Options copies each value that it hands out.
    values = {name: option.current() for name, option in core.options.items()}
    return cast(options.Options, SimpleNamespace(**values)), tls
