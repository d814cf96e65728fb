"""Drafts a step scenario: what the calls need first, the calls, the checks on them, and the clean-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stormproxy.authoring.catalogue import Catalogue
from stormproxy.authoring.fault_profiles import failing_once
from stormproxy.authoring.interfaces import Interface, fields_in
from stormproxy.authoring.names import key_of, resource_named_by, singular, slug, unknown_id
from stormproxy.authoring.schemas import example_of
from stormproxy.authoring.step_builder import Arguments, Sent, StepBuilder, name_of
from stormproxy.authoring.step_checks import cleanup_steps, database_steps, reading_step, usable
from stormproxy.authoring.tables import Table, tables_of
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.scenarios.variables import names_in
from stormproxy.wire.json_values import Object, as_text, object_at

KINDS = ("success", "failure", "cross-interface")
TRANSPORTS = ("http", "mcp", "cli", "db", "agent")
_CHECKED = {"http": "over HTTP", "mcp": "over MCP", "cli": "with a command", "db": "in the database"}
_ORDER_OF_KEYS = ("expect", "capture")


@dataclass(frozen=True)
class Wish:
    """What the user asked of a draft."""

    category: str
    kind: str
    interfaces: Sequence[Interface]
    transports: Sequence[str] = ()
    behaviour: str = ""


@dataclass(frozen=True)
class Surroundings:
    catalogue: Catalogue
    folder: Path = Path()
    variables: Mapping[str, str] = field(default_factory=dict)
    statements: Sequence[str] = ()
    """The SQL of the project's scenarios."""


class StepDraft:
    def __init__(self, wish: Wish, surroundings: Surroundings) -> None:
        self.builder = StepBuilder(surroundings.catalogue, surroundings.variables)
        self._wish = wish
        self._surroundings = surroundings
        self._preparing: list[Interface] = []
        self._summary: list[str] = []
        self._written: dict[str, Sent] = {}
        """The last write to each resource."""
        for at, interface in enumerate(wish.interfaces, 1):
            later = wish.interfaces[at:]
            if "agent" in wish.transports and (
                interface.writes or not any(each.writes for each in wish.interfaces)
            ):
                self._ask_the_agent(interface)
            elif wish.kind == "failure" and not later:
                self._refuse(interface)
            else:
                self._call(interface, later)
        for name in dict.fromkeys(each.name for each in wish.interfaces if each.needs_credentials):
            services = surroundings.catalogue.descriptor.services
            if all(each.auth.type == "none" for each in services):
                self.builder.notes.append(f"{name} needs credentials. Give its service an `auth`.")
        used = {step["transport"] for step in self.builder.steps}
        for transport in (each for each in wish.transports if each not in used):
            self.builder.notes.append(
                f"The draft has no {transport} step, since none could check these calls."
            )
        if wish.kind == "cross-interface" and len(used) < 2:
            self.builder.notes.append(
                "The draft crosses no interfaces, since no other transport has this resource."
            )

    @property
    def scenario(self) -> Object:
        wish, steps, cleanup = self._wish, self.builder.steps, self.builder.cleanup[::-1]
        needed = names_in(as_text([steps, cleanup]))
        for step in steps:
            step["capture"] = {name: path for name, path in step.get("capture", {}).items() if name in needed}
            step |= {key: value for key in _ORDER_OF_KEYS if (value := step.pop(key, None))}
        main = next((each for each in wish.interfaces if each.writes), wish.interfaces[0])
        title = excerpt(main.description.partition(". ")[0].rstrip("."), 80) or main.name
        suffix = {"failure": "lost reply" if "agent" in wish.transports else "refused", "success": ""}
        ending = suffix.get(wish.kind, "across interfaces")
        subject = wish.behaviour or f"{name_of(main)} {ending}"
        scenario = {
            "id": slug(f"{wish.category} {subject}"),
            "name": wish.behaviour or (f"{title} ({ending})" if ending else title),
            "description": " ".join(self._summary),
            "category": wish.category,
            "priority": 1 if main.writes and wish.kind == "success" else 2,
            "interfaces": list(dict.fromkeys(step["transport"] for step in steps)),
            "tags": [wish.category, wish.kind],
            "steps": steps,
        }
        return scenario | ({"cleanup": cleanup} if cleanup else {})

    def _call(
        self, interface: Interface, later: Sequence[Interface] = (), *, is_set_up: bool = False
    ) -> None:
        builder = self.builder
        self._prepare(interface)
        if not interface.writes and self._read_back(interface):
            return
        arguments = builder.arguments_for(interface)
        sent = Sent(interface, arguments, builder.step(interface, arguments))
        expect = builder.success_of(interface, {} if is_set_up else sent.values)
        sent.step["expect"] = expect
        for name, value in sent.values.items():
            builder.remember(name, interface.resource, value)
        if interface.action == "create":
            self._capture_id(sent.step, interface)
        if interface.writes:
            self._written[interface.resource] = sent
        if is_set_up:
            builder.steps.append(sent.step)
        else:
            self._summary.append(f"{interface.name} works.")
            self._add_with_checks(sent, later)
        if interface.action == "create":
            builder.cleanup += cleanup_steps(builder, sent)
        elif interface.action == "change" and not (is_set_up or builder.cleanup):
            builder.notes.append(
                f"{interface.name} changes data that the draft did not create, and cannot put back."
            )

    def _read_back(self, reader: Interface) -> bool:
        """A read is best tested on what the draft wrote. Returns whether it could be."""
        builder, resource = self.builder, reader.resource
        is_recorded = any(each.recording for each in reader.samples)
        can_undo = builder.catalogue.of_resource(resource, "remove")
        if (
            resource not in self._written
            and can_undo
            and not is_recorded
            and (maker := self._maker_of(resource, reader))
        ):
            self._call(maker, is_set_up=True)
        write = self._written.get(resource)
        if not (write and (step := reading_step(builder, write, reader))):
            return False
        builder.steps.append(step | {"id": builder.new_id(name_of(reader))})
        self._summary.append(f"{reader.name} shows what {write.interface.name} did.")
        has_no_query = all(each["transport"] != "db" for each in builder.steps)
        if "db" in self._wish.transports and has_no_query:
            self._add_database_steps(write, is_refused=False)
        return True

    def _maker_of(self, resource: str, user: Interface) -> Interface | None:
        catalogue = self.builder.catalogue
        is_its_own = resource == user.resource
        makers = catalogue.near(user, "create") if is_its_own else catalogue.of_resource(resource, "create")
        known = (
            each for each in makers if (each.is_described or each.samples) and each not in self._preparing
        )
        return min(
            known,
            key=lambda each: (each.transport != user.transport, is_its_own or len(each.name)),
            default=None,
        )

    def _add_database_steps(self, sent: Sent, *, is_refused: bool) -> bool:
        if table := self._table_of(sent.interface):
            before, after = database_steps(self.builder, sent, table, is_refused=is_refused)
            at = self.builder.steps.index(sent.step)
            self.builder.steps[at:at] = before
            self.builder.steps.append(after)
        return table is not None

    def _prepare(self, interface: Interface, *, but: str = "") -> None:
        """Create what the call refers to, so that a draft neither needs nor harms data that it did not make."""
        builder, catalogue = self.builder, self.builder.catalogue
        self._preparing.append(interface)
        for name, argument in builder.wanted(interface).items():
            own = interface.resource if argument.place == "path" or interface.action == "remove" else None
            resource = resource_named_by(key_of(name, interface.resource)) or own
            if argument.place == "path" and (before := interface.path.partition(f"/{{{name}")[0]):
                resource = getattr(catalogue.interfaces.get(f"POST {before}"), "resource", resource)
            if not resource or name == but or argument.place == "header":
                continue
            if builder.known(name, interface.resource) is not None:
                continue
            # What a call only refers to is taken from a call that worked, if there is one.
            is_changed = interface.writes and resource == interface.resource
            if not is_changed and next(builder.seen_values(interface, name, are_real=True), None) is not None:
                continue
            maker = self._maker_of(resource, interface)
            if maker and not (resource == interface.resource and interface.action == "create"):
                self._call(maker, is_set_up=True)
            elif resource != interface.resource or not interface.writes:
                self._look_up(resource, interface, name)
            if (found := builder.known(name, resource) or builder.known("id", resource)) and (
                argument.place == "path" or resource != interface.resource
            ):
                builder.remember(name, interface.resource, found)
        self._preparing.remove(interface)

    def _look_up(self, resource: str, user: Interface, name: str) -> None:
        """Take an id from a list, where nothing else gives one."""
        if next(self.builder.seen_values(user, name), None) is not None:
            return
        for reader in usable(self.builder, self.builder.catalogue.of_resource(resource, "read")):
            for path, _, items in (("$", "", reader.reply), *fields_in(reader.reply)):
                item = object_at(items[0]) if isinstance(items, list) and items else {}
                for own in (each for each in item if key_of(each, resource) == (resource, "id")):
                    step = self.builder.step(reader, self.builder.arguments_for(reader))
                    step["expect"] = self.builder.success_of(reader, {})
                    variable = self.builder.capture(
                        step, _id_name(reader, own), f"{path}[0].{own}", item[own]
                    )
                    self.builder.remember("id", resource, variable)
                    self.builder.steps.append(step)
                    return

    def _capture_id(self, step: Object, interface: Interface) -> None:
        ids = (each for each in fields_in(interface.reply) if key_of(each[1], interface.resource)[-1] == "id")
        own = [each for each in ids if key_of(each[1], interface.resource)[-2:] == (interface.resource, "id")]
        for path, name, example in own[:1]:
            variable = self.builder.capture(step, _id_name(interface, name), path, example)
            self.builder.remember("id", interface.resource, variable)

    def _refuse(self, interface: Interface) -> None:
        """Send a request with one thing wrong: an id that names nothing, or a required field left out."""
        builder, wanted = self.builder, self.builder.wanted(interface)
        ids = [name for name, each in wanted.items() if each.place == "path"]
        if interface.action != "create" or not wanted:
            ids += [
                name
                for name in wanted
                if resource_named_by(key_of(name, interface.resource)) == interface.resource
            ]
        fields = [
            name for name, each in wanted.items() if each.place in ("body", "query") and each.is_required
        ]
        fields.sort(key=lambda name: not resource_named_by(key_of(name, "own")))
        wrong = next(iter(ids[-1:] or fields), "")
        if not wrong and (interface.is_described or not interface.writes):
            raise UserError(
                f"{interface.name} takes nothing that could be wrong. Choose another --endpoint, or --type success."
            )
        if wrong and not (ids or interface.is_described):
            builder.notes.append(
                f"No schema says that {interface.name} needs `{wrong}`, so check that it does."
            )
        self._prepare(interface, but=wrong)
        if ids:
            like = next(builder.seen_values(interface, wrong), example_of(wanted[wrong].schema, wrong))
            builder.remember(wrong, interface.resource, unknown_id(like))
        elif wrong:
            builder.remember(wrong, interface.resource, "")
        arguments: Arguments = builder.arguments_for(interface) if wrong else {}
        arguments = {name: each for name, each in arguments.items() if ids or name != wrong}
        why = f"an unknown `{wrong}`" if ids else f"no `{wrong}`" if wrong else "no fields"
        step = builder.step(interface, arguments, f"send {why}")
        usual = [404] if ids else [400, 404, 422]
        statuses = [each for each in usual if each in interface.statuses] or usual
        refusals: dict[str, Object] = {
            "http": {"status_one_of": statuses} if statuses[1:] else {"status": statuses[0]},
            "mcp": {"body": {"success": False}},
            # Parsers of command lines exit with 2, and a refusal further in with 1.
            "cli": {"exit_code": 1 if ids else 2},
        }
        step["expect"] = refusals[interface.transport]
        self._summary.append(f"{interface.name} refuses a request with {why}.")
        self._add_with_checks(Sent(interface, arguments, step), is_refused=True)

    def _ask_the_agent(self, interface: Interface) -> None:
        sample = next(
            (each for each in interface.samples if each.recording and each.recording[0].prompt), None
        )
        if sample is None or sample.recording is None:
            raise UserError(
                f"an `agent` step needs a prompt that leads to {interface.name}. Name a recording of one with --from."
            )
        history, call = sample.recording
        turns = [each.user for each in history.answer.turns] if history.answer else []
        prompt = " ".join(turns[: call.turn + 1]) or history.prompt
        step: Object = {"id": self.builder.new_id("ask"), "transport": "agent", "prompt": prompt}
        self._summary.append(f"The agent calls {interface.name} once when it is asked to.")
        if self._wish.kind == "failure":
            step["profile"] = failing_once(history, call)
            self._summary.append("That holds although its first attempt fails.")
        step["expect"] = {"not_empty": True}
        # The model may word any other argument in another way.
        kept = {name: each for name, each in sample.arguments.items() if as_text(each[1]) in prompt}
        sent = Sent(interface, kept, step)
        for name, value in sent.values.items():
            self.builder.remember(name, interface.resource, value)
        self._add_with_checks(sent)
        if interface.action == "create":
            self.builder.cleanup += cleanup_steps(self.builder, sent)

    def _add_with_checks(
        self, sent: Sent, later: Sequence[Interface] = (), *, is_refused: bool = False
    ) -> None:
        builder, wish, interface = self.builder, self._wish, sent.interface
        at = len(builder.steps)
        builder.steps.append(sent.step)
        is_checked = any(each.resource == interface.resource and not each.writes for each in later)
        if interface.writes and not is_refused:
            others = [each for each in wish.transports if each in ("http", "mcp", "cli")]
            if not (others or "db" in wish.transports):
                others = ["http", "mcp", "cli"] if wish.kind == "cross-interface" else [interface.transport]
            for transport in (each for each in others if all(one.transport != each for one in later)):
                readers = usable(
                    builder,
                    (
                        each
                        for each in builder.catalogue.near(interface, "read")
                        if each.transport == transport
                    ),
                )
                if step := next(filter(None, (reading_step(builder, sent, each) for each in readers)), None):
                    builder.steps.append(step)
                    is_checked = True
        is_wanted = not wish.transports and (wish.kind == "cross-interface" or not (is_checked or is_refused))
        if interface.writes and ("db" in wish.transports or is_wanted):
            is_checked |= self._add_database_steps(sent, is_refused=is_refused)
        if interface.writes and not (is_checked or is_refused):
            builder.notes.append(f"No interface shows what {interface.name} wrote, so nothing verifies it.")
        checks = (step for step in builder.steps[at:] if "expect" in step and step is not sent.step)
        if shown := dict.fromkeys(_CHECKED[each["transport"]] for each in checks):
            self._summary.append(f"The result is checked {' and '.join(shown)}.")

    def _table_of(self, interface: Interface) -> Table | None:
        around = self._surroundings
        databases = around.catalogue.descriptor.state_verifiers
        table = next(tables_of(interface.resource, databases, around.folder, around.statements), None)
        if table is None and "db" in self._wish.transports:
            raise UserError(
                f"--interfaces db: found no table for {interface.name}. Start the database and set its address, "
                "or list its `tables` in the descriptor."
            )
        if table and not table.is_read:
            self.builder.notes.append(
                f"The database could not be read, so check the columns of {table.name}."
            )
        return table


def _id_name(interface: Interface, field_name: str) -> str:
    if key_of(field_name)[0]:
        return field_name
    noun = next(
        (each for each in slug(interface.name).split("-")[::-1] if key_of(each)[0] == interface.resource), ""
    )
    return f"{singular(noun)} {field_name}"
