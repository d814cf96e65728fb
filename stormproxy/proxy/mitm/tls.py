"""mitmproxy's options and TLS set-up, with our certificate authority."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

import mitmproxy
from mitmproxy import certs, ctx, options

from stormproxy.network.certificates import Identity
from stormproxy.proxy.mitm.required import unsupported

if TYPE_CHECKING:
    from mitmproxy.addons.tlsconfig import TlsConfig

# The layers read these options, but the addon that declares them is one that we do not load.
_SERVER_OPTIONS = {
    "connection_strategy": "lazy",
    "normalize_outbound_headers": True,
    "proxy_debug": False,
    "validate_inbound_headers": True,
}


def configure(authority: Identity, upstream_roots: Path) -> tuple[options.Options, "TlsConfig"]:
    """mitmproxy keeps its options in a global, so a process holds one proxy. No config file is read."""
    tls, declared = _tls_addon(), options.Options()
    tls.load(declared)
    declared.update(http2_ping_keepalive=0, ssl_verify_upstream_trusted_ca=str(upstream_roots))
    # Plain Diffie-Hellman is left out, because mitmproxy would need a file for it and every client has ECDHE.
    tls.certstore = certs.CertStore(authority.key, certs.Cert(authority.certificate), None, b"", None)  # type: ignore[arg-type]
    # A plain namespace is faster: layers read options on every request, and Options copies each value.
    values = {name: option.current() for name, option in declared.items()}
    ctx.options = cast(options.Options, SimpleNamespace(**values, **_SERVER_OPTIONS))
    return ctx.options, tls


def _tls_addon() -> "TlsConfig":
    """Load the TLS addon from its file, because importing its package loads every addon, with Flask and LDAP."""
    file = Path(mitmproxy.__file__).with_name("addons") / "tlsconfig.py"
    if not file.exists():
        raise unsupported("mitmproxy.addons.tlsconfig")
    spec = importlib.util.spec_from_file_location("mitmproxy.addons.tlsconfig", file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for hook in ("tls_start_client", "tls_start_server"):
        if not hasattr(getattr(module, "TlsConfig", None), hook):
            raise unsupported(f"mitmproxy.addons.tlsconfig.TlsConfig.{hook}")
    return cast("TlsConfig", module.TlsConfig())
