"""Finds a profile by name or path."""

import sys
from collections.abc import Iterable
from pathlib import Path

from stormproxy.config.bundled import bundled
from stormproxy.config.documents import Document, fold
from stormproxy.core.errors import UserError, unknown
from stormproxy.core.text import printable
from stormproxy.rules.flakestorm import ChaosFile
from stormproxy.rules.profile import Profile


def built_in_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("profiles").glob("*.yaml"))}


def read_profile(document: Document) -> Profile:
    if "chaos" not in map(fold, document.data):
        return document.read(Profile, name=document.path.stem)
    file = document.read(ChaosFile, lenient=True, name=document.path.stem)
    if profile := file.chaos.as_profile(file.name, file.description.strip()):
        return profile
    raise UserError(
        document.locate(["chaos"], "holds no fault; add tool_faults, llm_faults or context_attacks")
    )


def load_profile(reference: str, folder: Path = Path()) -> Profile:
    return read_profile_file(find_profile(reference, folder))


def find_profile(reference: str, folder: Path = Path()) -> Path:
    built_in = built_in_profiles()
    path = built_in.get(fold(reference).replace("-", "_"), folder / Path(reference).expanduser())
    if not (path.suffix or "/" in reference or path.is_file()):
        raise UserError(
            f"{unknown('profile', reference, built_in)} A profile of your own is named by its path."
        )
    return path


def read_profile_file(path: Path) -> Profile:
    profile = read_profile(document := Document(path))
    for note in document.notes:
        print(f"stormproxy: warning: {printable(note)}", file=sys.stderr)
    return profile


def distinct(profiles: Iterable[Profile]) -> tuple[Profile, ...]:
    """Each profile once. Results are reported by name, so two different ones cannot share it."""
    by_name: dict[str, Profile] = {}
    for profile in profiles:
        if by_name.setdefault(fold(profile.name), profile) != profile:
            raise UserError(f"two different profiles are named '{profile.name}'. Change the 'name' of one.")
    return tuple(by_name.values())
