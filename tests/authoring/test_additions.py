"""Drafts that are added to a file which a person keeps."""

import json
from pathlib import Path

import pytest
import yaml

from stormproxy.authoring.additions import KeptFile, with_new_ids
from stormproxy.core.errors import UserError

pytestmark = pytest.mark.usefixtures("here")
TALK = {"scenario_id": "new", "category": "c", "turns": ["Où est #12: ça va?"]}
STEPS = {"id": "new", "name": "n", "steps": [{"id": "a", "transport": "wait", "seconds": 0}]}
FILES = {
    "indented": "# Ours\nschema_version: v1\nscenarios:\n  # First\n  - id: a  # why\n    goal: Hi\n# End\n",
    "flush": "schema_version: v1\nscenarios:\n- {id: a, goal: Hi}\n\n- id: b\n  goal: |\n    Two\n    lines\n",
    "no last newline": "schema_version: v1\nscenarios:\n- id: a\n  goal: Hi # why",
    "windows": "\ufeff# Ours\r\nschema_version: v1\r\nscenarios:\r\n    -   id: a\r\n        goal: Hi\r\n",
    "anchors": "schema_version: v1\nscenarios:\n- id: a\n  goal: &hi Hi\n- id: b\n  goal: *hi\n",
    "suite": "agent: {command: x}\nscenarios:\n  - more/  # folder\n\n# Tools\ntools: {}\n",
    "suite with brackets": "agent: {command: x}\nscenarios: [more/]  # folder\ntools: {}\n",
    "suite with one path": "agent: {command: x}\nscenarios: more/  # folder\ntools: {}\n",
    "suite with an empty key": "agent: {command: x}\nscenarios:  # soon\ntools: {}\n",
    "suite with none": "agent: {command: x}  # ours",
    "empty list": "schema_version: v1\nscenarios: []  # soon\n",
    "tabs.json": '{\n\t"scenarios": [\n\t\t{"id": "a", "goal": "Hi"}\n\t],\n\t"schema_version": "v1"\n}\n',
    "one line.json": '{"scenarios":[{"id":"a","goal":"Hi"}]}',
}


def added(name, text, draft, encoding="utf-8"):
    (path := Path(name if name.endswith(".json") else "kept.yaml")).write_bytes(text.encode(encoding))
    return KeptFile(path).with_added([draft]).decode(encoding)


def is_kept(old, new):
    left = iter(new)
    return all(character in left for character in old)


@pytest.mark.parametrize("name", FILES)
def test_text_is_only_inserted(name):
    text = added(name, FILES[name], TALK)
    data = json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
    assert data["scenarios"][-1] == TALK and is_kept(FILES[name], text)
    assert text.count("\r\n") in (0, text.count("\n"))


def test_a_draft_follows_the_last_scenario_and_not_the_next_comment():
    head, _, tail = FILES["suite"].partition("\n# Tools")
    text = added("", FILES["suite"], TALK, "utf-16")
    assert text.startswith(f"{head}  - scenario_id: new\n") and text.endswith(f"\n\n# Tools{tail}")


def test_a_file_of_one_step_scenario_becomes_a_list():
    old = "# Ours\nid: a  # why\n\nsteps:\n  # Wait\n  - {id: a, transport: wait}\n"
    text = added("", old, STEPS)
    assert yaml.safe_load(text) == [yaml.safe_load(old), STEPS] and is_kept(old, text)
    assert yaml.safe_load(added("", text, STEPS | {"id": "third"}))[2]["id"] == "third"


def test_the_other_kind_of_scenario_is_refused():
    with pytest.raises(UserError, match="holds conversations, so it cannot take step scenarios"):
        added("", FILES["flush"], STEPS)


def test_ids_are_not_repeated_and_a_draft_is_not_added_twice():
    assert [each["scenario_id"] for each in with_new_ids([TALK, TALK], {"new"})] == ["new_2", "new_3"]
    Path("kept.yaml").write_text(added("", FILES["flush"], TALK | {"scenario_id": "renamed", "tags": ["x"]}))
    kept = KeptFile(Path("kept.yaml"))
    assert kept.has(TALK) and not kept.has(TALK | {"turns": ["Hi"]})
