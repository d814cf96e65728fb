"""Writes the pages that are made from the code. A test fails if they are out of date."""

import json
from pathlib import Path

from stormproxy.dialects import BY_SCHEME, DIALECTS
from stormproxy.faults import FAULTS
from stormproxy.reports.applicability import applicability
from stormproxy.reports.reference import by_family, describe_profile, parameters_of, summary_of
from stormproxy.reports.schemas import MODELS, schema_of
from stormproxy.rules.loading import built_in_profiles, load_profile

ROOT = Path(__file__).parent.parent
MARK = "<!-- What follows is written by `make docs`. -->\n"


def dialect_table() -> list[str]:
    dialects = [*DIALECTS.values(), *BY_SCHEME.values()]
    rows = [["Fault", *(dialect.title for dialect in dialects)], ["---"] * (len(dialects) + 1)]
    for name, fault in FAULTS.built_in.items():
        rows.append([f"[`{name}`](#{name})", *(applicability(fault, dialect) for dialect in dialects)])
    return [f"| {' | '.join(row)} |" for row in rows]


def fault_reference() -> str:
    lines = [*dialect_table(), ""]
    for family, faults in by_family(list(FAULTS.built_in.values())):
        lines += [f"## {family.capitalize()}", ""]
        for fault in faults:
            lines += [f"### `{fault.name}`", "", summary_of(fault), ""]
            if parameters := parameters_of(fault):
                lines += ["| Parameter | Default | Meaning |", "|---|---|---|"]
                lines += [f"| `{name}` | {default} | {meaning} |" for name, default, meaning in parameters]
                lines.append("")
    return "\n".join(lines)


def profile_reference() -> str:
    described = "\n\n".join(describe_profile(load_profile(name)) for name in built_in_profiles())
    return f"```text\n{described}\n```\n"


def generated() -> dict[Path, str]:
    tails = {ROOT / "docs/faults.md": fault_reference(), ROOT / "docs/profiles.md": profile_reference()}
    schemas = {ROOT / f"schemas/{kind}.json": json.dumps(schema_of(kind), indent=2) + "\n" for kind in MODELS}
    return schemas | {
        path: f"{path.read_text().partition(MARK)[0]}{MARK}\n{tail}" for path, tail in tails.items()
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
