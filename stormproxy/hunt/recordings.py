"""Chooses the conversations of a recording that `hunt --from` hunts: one of each kind."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.core.text import plural
from stormproxy.history import History
from stormproxy.history.traffic import RecordedConversation, Traffic
from stormproxy.history.words import without_ids
from stormproxy.suites.suite import Suite

_MOST_KINDS = 20
# An agent's own code may make calls around the model's, which no request of the model's explains.
_NEAR_SECONDS, _MOST_NEAR_CALLS = 30, 200


@dataclass(frozen=True)
class Recording:
    history: History
    turns: tuple[str, ...]
    """What the user said."""
    as_recorded: History
    """The conversation alone, with its answer."""


@dataclass(frozen=True)
class _Candidate:
    recorded: RecordedConversation
    turns: tuple[str, ...]
    tools: tuple[str, ...]
    golden: str | None

    @property
    def flaws(self) -> tuple[bool, bool]:
        """A conversation that is whole, and in which nothing went wrong, makes the best clean run."""
        calls = self.recorded.history.calls
        return self.recorded.lacks_its_start, any(call.failed or call.is_disturbed for call in calls)

    @property
    def repeats(self) -> int:
        """How many of its tool calls repeat another. Each would be one more place at which to try every fault."""
        calls = self.recorded.history.tool_calls
        return len(calls) - len({call.identity for call in calls})


def recordings_in(
    paths: Sequence[Path], suite: Suite, done: str = "hunted"
) -> tuple[list[Recording], list[str]]:
    """One conversation of each kind, and notes on what was left out. The notes say what is `done` with the rest."""
    traffic, best, sizes = Traffic(paths), dict[Hashable, _Candidate](), Counter[Hashable]()
    for each in _candidates(traffic, suite):
        sizes[kind := (each.tools, each.golden)] += 1
        best[kind] = min(best.get(kind, each), each, key=lambda one: (one.flaws, one.repeats))
    if not best:
        raise UserError(
            f"{paths[0]} holds no prompt, and no call to a model to take one from. Record the agent at work."
        )
    # A conversation that broke off looks like a kind of its own, and is only a part of another.
    whole = [set(each.tools) for each in best.values() if not any(each.flaws)]
    kinds = [
        kind
        for kind, each in best.items()
        if each.golden or not (any(each.flaws) and any(tools.issuperset(each.tools) for tools in whole))
    ]
    kept = set(
        sorted(kinds, key=lambda kind: (not best[kind].recorded.history.writes, -sizes[kind]))[:_MOST_KINDS]
    )
    notes = [*traffic.files.notes, *traffic.files.losses]
    if (
        alike := len(traffic.conversations)
        - len(kept)
        - sum(sizes[kind] for kind in kinds if kind not in kept)
    ):
        notes.append(
            f"Of {plural(len(traffic.conversations), 'conversation')}, {alike} were left out for having no prompt, "
            f"or for calling the same tools as one that was {done}."
        )
    if rare := [" then ".join(best[kind].tools) or "no tool" for kind in kinds if kind not in kept]:
        notes.append(
            f"Only {_MOST_KINDS} kinds of conversation were {done}. Left out: {'; '.join(rare[:10])}."
        )
    return [_recording(best[kind], traffic) for kind in kinds if kind in kept], notes


def _candidates(traffic: Traffic, suite: Suite) -> Iterator[_Candidate]:
    known = [each.prompt for each in suite.golden_prompts]
    for conversation in traffic.conversations:
        recorded = traffic.read(conversation, suite.tools)
        history, opening = recorded.history, recorded.history.prompt
        turns = history.answer.turns if recorded.is_trial and history.answer else recorded.turns
        # An agent may wrap the user's words in a template of its own, which a golden prompt reveals.
        golden = max((each for each in known if _is_within(each, opening)), key=len, default=None)
        before, _, after = opening.partition(golden) if golden else ("", "", "")
        later = (each.user.removeprefix(before).removesuffix(after) for each in turns[1:])
        names = (call.request.name if call.request else without_ids(call.name) for call in history.tool_calls)
        if opening:
            yield _Candidate(recorded, (golden or opening, *later), tuple(dict.fromkeys(names)), golden)


def _is_within(prompt: str, words: str) -> bool:
    """As whole words, so that `order 7` is not found in `order 77`."""
    return prompt in words and bool(re.search(rf"(?<![A-Za-z\d]){re.escape(prompt)}(?![A-Za-z\d])", words))


def _recording(candidate: _Candidate, traffic: Traffic) -> Recording:
    conversation, history = candidate.recorded.conversation, candidate.recorded.history
    around = traffic.unplaced_near(conversation, _NEAR_SECONDS)[:_MOST_NEAR_CALLS]
    outlines = {
        *traffic.handshakes_for(conversation),
        *traffic.startup_calls,
        *around,
        *conversation.outlines,
    }
    return Recording(
        History(traffic.exchanges(list(outlines)), history.tools, candidate.turns[0]),
        candidate.turns,
        history,
    )
