"""The state folder: our certificate authority, the bundles of roots made from it, and sessions."""

import hashlib
import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import certifi

from stormproxy.core.errors import UserError, reason
from stormproxy.network.certificates import Identity, create_authority
from stormproxy.network.environment import ADDING_CA_VARIABLES, REPLACING_CA_VARIABLES

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def default_state_dir() -> Path:
    if configured := os.environ.get("XDG_STATE_HOME"):
        return Path(configured) / "stormproxy"
    return (
        Path.home()
        / ("Library/Application Support" if sys.platform == "darwin" else ".local/state")
        / "stormproxy"
    )


class StateDir:
    """Several proxies may share one state folder, so each file is written atomically."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or default_state_dir()).expanduser().absolute()
        self.ca = self.path / "ca.pem"
        self.sessions = self.path / "sessions"

    @cached_property
    def authority(self) -> Identity:
        key_file = self.path / "ca-key.pem"
        try:
            if not key_file.exists():
                _publish(key_file, create_authority("stormproxy CA").private_pem, 0o600, replace=False)
            authority = Identity.from_pem(key_file.read_bytes())
            if not self.ca.exists() or self.ca.read_bytes() != authority.certificate_pem:
                _publish(self.ca, authority.certificate_pem)
        except OSError as error:
            raise self._unusable(error) from None
        except (ValueError, TypeError):
            raise UserError(
                f"{key_file} is not a key with its certificate. Delete it to get a new one."
            ) from None
        return authority

    def agent_roots(self, environment: Mapping[str, str]) -> Path:
        """A bundle of the roots that the agent already trusted, and our own authority."""
        return self._bundle([*_existing_roots(environment), *_certificates(self.authority.certificate_pem)])

    def upstream_roots(self, environment: Mapping[str, str], extra: Path | None) -> Path:
        """A bundle for verifying backends: the roots that the agent trusts without us, and the user's additions."""
        ours = _certificates(self.authority.certificate_pem)
        roots = [root for root in _existing_roots(environment) if root not in ours]
        return self._bundle(roots + (_user_roots(extra) if extra else []))

    def _bundle(self, roots: Iterable[bytes]) -> Path:
        content = b"".join(sorted(set(roots)))
        path = self.path / f"roots-{hashlib.sha256(content).hexdigest()[:10]}.pem"
        try:
            if not path.exists():
                _publish(path, content)
        except OSError as error:
            raise self._unusable(error) from None
        return path

    def _unusable(self, error: OSError) -> UserError:
        return UserError(
            f"cannot use the state folder {self.path}: {reason(error)}. "
            "Name one that you can write to with --state-dir."
        )


def export(roots: Path, path: Path) -> None:
    try:
        _publish(path, roots.read_bytes())
    except OSError as error:
        raise UserError(f"--export-ca: cannot write {path}: {reason(error)}. Choose another place.") from None


def _publish(path: Path, content: bytes, mode: int = 0o644, *, replace: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        draft.chmod(mode)
        with suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _certificates(pem: bytes) -> list[bytes]:
    return [found.replace(b"\r", b"") + b"\n" for found in _CERTIFICATE.findall(pem)]


def _read_roots(names: Iterable[str | None]) -> list[bytes]:
    roots = []
    for name in set(filter(None, names)):
        with suppress(OSError):
            roots += _certificates(Path(name).read_bytes())
    return roots


def _existing_roots(environment: Mapping[str, str]) -> list[bytes]:
    # Clients differ in where they look, so the agent's trust is the union of those places.
    chosen = (environment.get(name) for name in (*REPLACING_CA_VARIABLES, *ADDING_CA_VARIABLES))
    return _read_roots([*chosen, ssl.get_default_verify_paths().openssl_cafile, certifi.where()])


def _user_roots(path: Path) -> list[bytes]:
    try:
        roots = _certificates(path.read_bytes())
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(roots).decode())
    except (ssl.SSLError, ValueError):
        raise UserError(
            f"--upstream-ca: {path} holds no valid certificate. It should be in PEM form."
        ) from None
    except OSError as error:
        raise UserError(f"--upstream-ca: cannot read {path}: {reason(error)}. Check the path.") from None
    return roots
