"""The steps around a write: those that verify it through another interface or the database, and its clean-up."""

from collections.abc import Iterable, Iterator
from typing import Any

from stormproxy.authoring.interfaces import Interface, fields_in
from stormproxy.authoring.names import key_of, resource_named_by
from stormproxy.authoring.step_builder import Sent, StepBuilder, name_of
from stormproxy.authoring.tables import Table
from stormproxy.wire.json_values import Object, as_text, object_at


def usable(builder: StepBuilder, interfaces: Iterable[Interface]) -> list[Interface]:
    """The interfaces whose ids the draft already has. Those that are about one thing come before those about all."""

    def has_its_ids(interface: Interface) -> bool:
        return all(
            builder.known(name, interface.resource) is not None
            for name, each in builder.wanted(interface).items()
            if each.place == "path" or resource_named_by(key_of(name, interface.resource))
        )

    return sorted(
        filter(has_its_ids, interfaces),
        key=lambda each: (not _is_about_one(builder, each), -len(each.samples)),
    )


def reading_step(builder: StepBuilder, write: Sent, reader: Interface) -> Object | None:
    """None if the reader's reply would show nothing of the write."""
    is_gone, values = write.interface.method == "DELETE", _written_values(builder, write)
    expect = builder.success_of(reader, values)
    is_of_all = not _is_about_one(builder, reader) and (_items_of(reader) or "body" not in expect)
    if is_of_all:
        expect.pop("body", None)
        if not (found := _in_a_list(reader, values, is_gone=is_gone)):
            return None
        if write.interface.action == "remove" and not is_gone and "status" not in values:
            return None
        expect |= found
    elif is_gone and reader.transport == "http" and "{" in reader.path:
        expect = {"status_one_of": [404, 410]}
    elif write.interface.action == "remove" and "status" not in expect.get("body", ()):
        return None
    elif "body" not in expect and (reader.transport != "http" or write.interface.action != "create"):
        builder.notes.append(
            f"Nothing shows what {reader.name} gives back, so its step checks only that it works."
        )
    step = builder.step(reader, builder.arguments_for(reader), f"verify with {name_of(reader)}")
    return step | {"expect": expect}


def _written_values(builder: StepBuilder, write: Sent) -> Object:
    """What a later read should show: what was sent, the id, and the status that an action such as `cancel` gave."""
    own_id = builder.known("id", write.interface.resource)
    values = write.values | ({"id": own_id} if own_id is not None else {})
    is_an_action = write.interface.method in ("POST", "") and write.interface.action != "create"
    if is_an_action and "status" in object_at(write.interface.reply) and write.step["transport"] != "agent":
        known = next(
            (name for name, path in write.step.get("capture", {}).items() if path == "$.status"), None
        )
        values.setdefault(
            "status", f"{{{{ {known} }}}}" if known else builder.capture(write.step, "status", "$.status")
        )
    return values


def _is_about_one(builder: StepBuilder, interface: Interface) -> bool:
    names = [name for name, each in builder.wanted(interface).items() if each.place != "header"]
    ends_in_a_word = interface.method in ("GET", "DELETE") and not interface.path.rstrip("/").endswith("}")
    # An id in the middle of a path is that of the collection's owner.
    if ends_in_a_word and ("{" in interface.path or (interface.method == "GET" and _items_of(interface))):
        return False
    return any(builder.known(name, interface.resource) is not None for name in names)


def _items_of(reader: Interface) -> tuple[str, Any] | None:
    """Where the reply has its list, and an item of it."""
    places = [("$", "", reader.reply), *fields_in(reader.reply)]
    return next(((path, value[0]) for path, _, value in places if isinstance(value, list) and value), None)


def _in_a_list(reader: Interface, values: Object, *, is_gone: bool) -> Object | None:
    path, item = _items_of(reader) or ("", None)
    by_key = {key_of(name, reader.resource): value for name, value in values.items()}
    match = {
        name: by_key[key] for name in object_at(item) if (key := key_of(name, reader.resource)) in by_key
    }
    if match and not is_gone:
        return {"array_contains": [{"path": path, "match": match}]}
    if match and path.count(".") < 2 and "[" not in path:
        return {"body_excludes": {path[2:]: [match]} if path[2:] else [match]}
    texts = [
        value for value in values.values() if isinstance(value, str) and "{{" not in value and len(value) > 3
    ]
    return {"contains": texts[0]} if texts and not is_gone else None


def database_steps(
    builder: StepBuilder, write: Sent, table: Table, *, is_refused: bool
) -> tuple[list[Object], Object]:
    """The steps that go before the write, and the one that checks it."""
    resource, action = write.interface.resource, write.interface.action
    own_id = builder.known("id", resource)
    values = write.values if is_refused else _written_values(builder, write)
    columns = {
        column: value
        for name, value in values.items()
        if (column := table.column_for(name, builder.examples.get(as_text(value), value)))
    }
    if not (table.is_read or columns):
        columns = {"id": own_id} if own_id is not None else write.values
    id_column = next((each for each in columns if key_of(each, resource) == (resource, "id")), None)
    name = builder.new_id("nothing was stored" if is_refused else f"verify in {table.name}")
    if id_column and not is_refused:
        where = {id_column: columns.pop(id_column)}
        is_gone = write.interface.method == "DELETE" or (action == "remove" and "status" not in table.columns)
        return [], table.row_step(name, where, None if is_gone else columns)
    if not is_refused and action == "change" and columns:
        return [], table.row_step(name, columns, {}) | {"expect": {"rows_gte": 1}}
    # Earlier runs may have left rows behind, so the check is on how many were added.
    where = dict(list(columns.items())[:2])
    before = table.count_step(builder.new_id(f"count {table.name} before"), where)
    variable = builder.capture(before, f"{table.name}_before", "$.total")
    added = 0 if is_refused else {"create": 1, "remove": -1}.get(action, 0)
    after = table.count_step(name, where, since=variable.strip("{} "))
    return [before], after | {"expect": {"row": {"added": added}}}


def cleanup_steps(builder: StepBuilder, write: Sent) -> Iterator[Object]:
    """At most one. It empties a whole collection only where a recording or the project's scenarios do so too."""
    made = write.interface
    options = usable(builder, builder.catalogue.near(made, "remove"))
    options.sort(
        key=lambda each: (
            not _is_about_one(builder, each),
            each.method != "DELETE",
            each.transport != made.transport,
        )
    )
    for remover in options:
        if not _is_about_one(builder, remover):
            if remover.method != "DELETE":
                continue
            if not remover.samples:
                builder.notes.append(
                    f"{remover.name} may remove more than the draft made, so it is not the clean-up."
                )
                continue
            builder.notes.append(f"The clean-up, {remover.name}, may remove more than the draft made.")
        yield builder.step(remover, builder.arguments_for(remover), f"clean up with {name_of(remover)}")
        return
    builder.notes.append(f"No interface undoes {made.name} with what the draft knows, so it has no clean-up.")
