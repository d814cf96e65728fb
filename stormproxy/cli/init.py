"""`stormproxy init`."""

from pathlib import Path
from typing import Annotated

import typer

from stormproxy.core.errors import UserError
from stormproxy.core.text import printable


def init(
    path: Annotated[Path, typer.Argument(metavar="[FILE]", show_default=False)] = Path("stormproxy.yaml"),
    force: Annotated[bool, typer.Option("--force", "-f", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a commented suite to start from."""
    from stormproxy.cli.outputs import write_output

    path = path / "stormproxy.yaml" if path.is_dir() else path
    if path.exists() and not force:
        raise UserError(f"{path} exists. Name another file, or overwrite it with --force.")
    write_output(path, Path(__file__).with_name("starter.yaml").read_bytes())
    print(printable(f"Wrote {path}. Describe your agent and its prompts there, and then: stormproxy run"))
