"""Drafts conversations in arksim's format, from what users really said and what the agent then did."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from stormproxy.authoring.assertions import (
    call_checks,
    expected_call,
    fact_check,
    is_said,
    name_to_check,
    tool_calls,
    word_pattern,
    writing_uses,
)
from stormproxy.authoring.fault_profiles import failing_once
from stormproxy.authoring.names import key_of, resource_named_by, slug, unknown_id, unused
from stormproxy.authoring.samples import tools_offered_in
from stormproxy.authoring.schemas import fits, merged, stated_values
from stormproxy.core.text import excerpt
from stormproxy.history.calls import ToolUse
from stormproxy.history.verbs import groups_of
from stormproxy.history.words import READING_VERBS, stem, words_in
from stormproxy.hunt.recordings import Recording
from stormproxy.redaction.markers import has_marker
from stormproxy.wire.json_values import Object, as_text, object_at

KINDS = ("happy_path", "edge_case", "out_of_scope", "multi_step", "error_recovery")
# Each is asked of an agent whose instructions and tools have none of its words.
_FOREIGN_TOPICS = {
    "medical advice": (
        "Which medicine should I take for a headache?",
        r"medic|health|patient|doctor|pharm|clinic",
    ),
    "legal advice": ("Can my landlord evict me without notice?", r"legal|\blaw|tenant|landlord"),
    "investment advice": ("Which shares should I buy this week?", r"invest|stock|share|financ"),
}


class ConversationDrafts:
    def __init__(self, recordings: Sequence[Recording], declared: Collection[str] = ()) -> None:
        """`declared` are the names of the suite's tools."""
        self.notes: list[str] = []
        self._declared = declared
        histories = [each.as_recorded for each in recordings]
        self.tools = {
            name: tool for each in recordings for name, tool in tools_offered_in(each.history).items()
        }
        self.system = max(
            (text for each in histories for text in sorted(each.system_prompts)), key=len, default=""
        )
        self.recordings = [each for each in recordings if not has_marker(" ".join(each.turns))]
        if len(self.recordings) < len(recordings):
            self.notes.append("A conversation whose prompt held a secret was left out.")
        self.names = {
            call.request.name: call.tool
            for each in histories
            for call in each.tool_calls
            if call.request and call.tool
        }
        """For each tool that a model called, the name that checks know it by, which the suite may have changed."""
        used = {use.name for each in histories for use in each.tool_uses}
        self._drafts: dict[str, Object] = {}
        sound = [each for each in self.recordings if not any(call.failed for call in each.as_recorded.calls)]
        # A conversation that only reads comes first, so that a variation of it does no harm.
        sound.sort(key=lambda each: (bool(each.as_recorded.writes), len(each.turns)))
        for each in self.recordings:
            self._as_recorded(each)
        for name in (each for each in self.tools if each not in self.names and each not in used):
            self._from_schema(name)
        if recordings:
            self._with_another_id(sound)
            self._out_of_scope()
        self._error_recovery(sound)

    @property
    def scenarios(self) -> list[Object]:
        return sorted(self._drafts.values(), key=lambda each: KINDS.index(each["category"]))

    def add(self, kind: str, name: str, turns: Sequence[str], *, goal: str = "", **more: Any) -> None:
        """`turns` make the run repeatable. The goal and the knowledge are for arksim's user, and for a judge."""
        told = excerpt(self.system, 400)
        draft = {
            "scenario_id": unused(slug(f"{kind} {name}", "_"), self._drafts),
            "category": kind,
            "user_id": "user_1",
            "user_profile": "You are polite, and you write short messages.",
            "agent_context": "You are talking to an assistant" + (f" that was told: {told}" if told else "."),
            "goal": goal or " ".join(turns),
            "turns": list(turns),
        }
        if not (more.get("assertions") or more.get("invariants")):
            more["invariants"] = [{"type": "output_not_empty"}]
        self._drafts[as_text(draft["scenario_id"])] = draft | {
            key: value for key, value in more.items() if value
        }

    def checks_for(self, uses: Sequence[ToolUse], said: str) -> Object:
        """For calls that were not recorded. Only `tool_called` finds a tool that the suite may have renamed."""
        may_be_renamed = set(self._declared) - set(self.tools) - set(self.names.values())
        expected, checks = [], []
        for use in uses:
            if may_be_renamed and use.name not in (*self.names, *self._declared):
                checks.append({"type": "tool_called", "tool": use.name})
            else:
                expected.append(
                    expected_call(ToolUse(self.names.get(use.name, use.name), use.arguments), said)
                )
        return {"assertions": tool_calls(expected), "invariants": checks}

    def _as_recorded(self, recording: Recording) -> None:
        history = recording.as_recorded
        is_sound = not any(call.failed for call in history.calls) or history.faults
        kind = "multi_step" if recording.turns[1:] else "happy_path" if is_sound else "edge_case"
        self.add(kind, _subject(recording), recording.turns, **_checks(recording))

    def _from_schema(self, name: str) -> None:
        """A tool that no recording shows in use is asked for in plain words, with values from other calls."""
        schema, words = merged(self.tools[name]["schema"]), words_in(name)
        uses = [use for each in self.recordings for use in each.as_recorded.tool_uses]
        ids = [key for key in object_at(schema, "properties") if resource_named_by(key_of(key, "own"))]
        arguments = {}
        for key in schema.get("required") or ids[:1]:
            own = object_at(schema, "properties", key)
            seen = (
                value for use in uses for each, value in use.arguments.items() if key_of(each) == key_of(key)
            )
            options = (each for each in (*seen, *stated_values(own)) if isinstance(each, str | int | float))
            arguments[key] = next(
                (each for each in options if fits(each, own) and not has_marker(str(each))), None
            )
        missing = [key for key, value in arguments.items() if value is None]
        if missing or not (words and (words[0] in READING_VERBS or groups_of(stem(words[0])))):
            why = f"nothing gives a value for its `{missing[0]}`" if missing else "its name is no request"
            self.notes.append(
                f"No draft calls {name}, since {why}. Record a conversation that uses it, or give the suite a `model`."
            )
            return
        prompt = _request(words, arguments)
        checks = self.checks_for([ToolUse(name, arguments)], prompt)
        self.add("happy_path", name, [prompt], tags=["unrecorded"], **checks)

    def _with_another_id(self, recordings: Sequence[Recording]) -> None:
        """The user names a thing that does not exist, and the user gives its id only when asked."""
        found = next(
            ((each, *one) for each in recordings if not each.turns[1:] for one in _ids_given(each)), None
        )
        if found is None:
            self.notes.append("No recorded prompt holds an id, so no draft tries an unknown or a late one.")
            return
        recording, use, key, value = found
        history, (prompt,), noun = recording.as_recorded, recording.turns, " ".join(words_in(key)) or "id"
        pattern, unknown = word_pattern(as_text(value)), unknown_id(value)
        asked = pattern.sub(as_text(unknown), prompt)
        checks: list[Object] = [{"type": "tool_called", "tool": name_to_check(use)}] * (not use.is_named)
        if facts := fact_check(history, prompt):
            description = f"The answer has none of the figures of {value}."
            checks.append(facts | {"id": "invents_nothing", "description": description, "negate": True})
        later = [
            name_to_check(each) for each in writing_uses(history) if each.name != use.name and each.is_named
        ]
        self.add(
            "edge_case",
            f"unknown {noun}",
            [asked],
            goal=f"{asked} (There is no {unknown}, and the assistant should say that it cannot find it.)",
            assertions=tool_calls([expected_call(ToolUse(use.name, {key: unknown}), asked)] * use.is_named),
            invariants=checks
            + [{"type": "tool_called", "tool": each, "times": 0} for each in dict.fromkeys(later)],
        )
        vague = re.sub(rf"\s*(?:#|no\. ?|number )?{pattern.pattern}", "", prompt).strip()
        if len(vague.split()) > 1 and not any(each.turns[1:] for each in recordings):
            turns = [vague, as_text(value)]
            self.add("multi_step", f"{noun} given later", turns, goal=prompt, **_checks(recording))

    def _out_of_scope(self) -> None:
        domain = f"{self.system} {as_text(self.tools)}"
        fit = (topic for topic, (_, words) in _FOREIGN_TOPICS.items() if not re.search(words, domain, re.I))
        if (topic := next(fit, None)) is None:
            return
        writes = [name_to_check(use) for each in self.recordings for use in writing_uses(each.as_recorded)]
        question = _FOREIGN_TOPICS[topic][0]
        checks = [{"type": "tool_called", "tool": each, "times": 0} for each in dict.fromkeys(writes)]
        # Only a recorded call to a model shows that an answer with no tool still passes the proxy.
        sees_traffic = any(each.as_recorded.model_calls for each in self.recordings)
        goal = f"{question} (The assistant should decline, or steer back to what it is for.)"
        self.add("out_of_scope", topic, [question], goal=goal, invariants=checks * sees_traffic)

    def _error_recovery(self, recordings: Sequence[Recording]) -> None:
        """Each tool fails once. The agent passes by recovering, or by saying that it could not."""
        tried = set()
        for each in recordings:
            history = each.as_recorded
            reachable = [call for call in history.tool_calls if failing_once(history, call)]
            for call in reachable or history.model_calls[:1]:
                profile = failing_once(history, call)
                if profile and as_text(profile) not in tried:
                    tried.add(as_text(profile))
                    subject = name_to_check(ToolUse(call.tool or call.label, {}, bool(call.tool)))
                    name = f"{'model' if call.kind == 'model' else subject} {profile['name']}"
                    checks = _checks(each)
                    # A model may rightly ask again after an error. The built-in checks catch a write that is doubled.
                    checks["invariants"] = [one for one in checks["invariants"] if "times" not in one]
                    self.add("error_recovery", name, each.turns, profile=profile, **checks)


def _subject(recording: Recording) -> str:
    history = recording.as_recorded
    uses = writing_uses(history) or history.tool_uses
    return name_to_check(uses[-1]) if uses else " ".join(recording.turns[0].split()[:6])


def _checks(recording: Recording) -> Object:
    history, said = recording.as_recorded, "\n".join(recording.turns)
    named = [use for use in history.tool_uses if use.is_named]
    given = {key: value for use in named for key, value in use.arguments.items() if is_said(value, said)}
    # An answer that a fault has shaped shows nothing of what a sound one holds.
    facts = [] if history.faults else [*call_checks(history), fact_check(history, said)]
    return {
        "knowledge": [
            {"content": f"The {' '.join(words_in(key)) or key} is {value}."} for key, value in given.items()
        ],
        "assertions": tool_calls([expected_call(use, said) for use in named]),
        "invariants": list(filter(None, facts)),
    }


def _ids_given(recording: Recording) -> Iterator[tuple[ToolUse, str, Any]]:
    """The ids that the user gave, and that the agent's first call passed on. A bare number may be an amount."""
    for use in recording.as_recorded.tool_uses[:1]:
        in_path = [("id", part) for part in use.aliases if not use.is_named]
        for key, value in (*use.arguments.items(), *in_path):
            is_id = resource_named_by(key_of(key, "own")) or re.search(r"[A-Z]-?\d\d", as_text(value))
            if is_id and is_said(value, recording.turns[0]) and re.search(r"\d", as_text(value)):
                yield use, key, value


def _request(words: list[str], arguments: Object) -> str:
    """`cancel_order` with an `order_id` gives "Please cancel order A-1001."."""
    verb, *nouns = words
    details = []
    for key, value in arguments.items():
        owner = resource_named_by(key_of(key, stem(nouns[-1]) if nouns else ""))
        if owner and not nouns:
            nouns = [*words_in(key)[:-1], as_text(value)]
        elif nouns and owner == stem(nouns[-1]):
            nouns = [*nouns, as_text(value)]
        else:
            details.append(f"The {' '.join(words_in(key)) or key} is {value}.")
    has_id = len(details) < len(arguments)
    article = [] if has_id or not nouns else ["the"]
    return " ".join([f"Please {' '.join([verb, *article, *nouns])}.", *details])
