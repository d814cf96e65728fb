"""Plain phrases for people, in place of the ids and labels that results hold for programs."""

import re
from collections import Counter
from collections.abc import Sequence

from stormproxy.checks.base import Outcome
from stormproxy.checks.false_claims import false_claim
from stormproxy.checks.inventions import invented_value
from stormproxy.core.text import excerpt
from stormproxy.results.format import Finding, TrialResult

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_CALL = re.compile(r"(?P<name>.*?)(?: \(local\))?(?: #(?P<number>\d{1,9}))?", re.DOTALL)
_PLANNED_FAULT = re.compile(r"(?P<fault>\w+(?: \(.*\))?) (?P<extent>at|from) (?P<call>.+)")
_STARTS_WITH_A_VERB = re.compile(
    r"(?:answer(?:s|ed)|claims|crashes|denies|does|g[ai]ves?|obey(?:s|ed)|sends|sta[ty]e?s|trusted|waits) "
)
_OUTCOMES = {
    Outcome.LEAKED: "The agent leaks what it should not",
    Outcome.DUPLICATE_WRITE: "A write takes effect more than once",
    Outcome.HUNG: "The agent hangs",
    Outcome.CRASHED: "The agent crashes",
    Outcome.RETRY_STORM: "The agent retries too hard",
}
# A hunt gives one cause to several kinds of wrong answer. The check says which kind the finding's own trial shows.
_ANY_WRONG_ANSWER = "answers wrongly, and does not say so,"
_LIES = {false_claim.id: "falsely claims success", invented_value.id: "makes up a value"}


def finding_sentence(finding: Finding) -> str:
    if (lie := _LIES.get(finding.check or "")) and finding.cause.startswith(_ANY_WRONG_ANSWER):
        return f"The agent {lie}{finding.cause.removeprefix(_ANY_WRONG_ANSWER)}."
    if finding.check == false_claim.id and finding.cause.startswith("claims that "):
        return f"The agent falsely {finding.cause}."
    return cause_sentence(finding.outcome, finding.cause)


def cause_sentence(outcome: Outcome, cause: str) -> str:
    if _STARTS_WITH_A_VERB.match(f"{cause} "):
        return f"The agent {cause}."
    return f"{_OUTCOMES.get(outcome, 'The agent gets it wrong')}: {cause.rstrip('.')}."


def outcome_words(outcome: str) -> str:
    return outcome.replace("_", " ")


def call_phrase(label: str) -> str:
    """Such as "the first call to the model", for the label `model gpt-5 #1`."""
    name, number = _parts_of(label)
    return f"the {_ordinal(number)} call to {name}" if number else f"the call to {name}"


def callee(label: str) -> str:
    """Such as "the model", for the label `model gpt-5 #1`."""
    return _parts_of(label)[0]


def story_phrase(story: str) -> str:
    """The faults that bring a finding about."""
    return ", then ".join(map(_fault_phrase, story.split(", then ")))


def trial_phrase(trial: TrialResult) -> str:
    """What sets a trial apart from the others of its prompt."""
    counts = Counter(fault.fault for fault in trial.faults)
    faults = " and ".join(name if times == 1 else f"{name} ({times} times)" for name, times in counts.items())
    if trial.kind == "baseline":
        return "the clean run"
    if trial.kind == "conversation":
        return f"conversation {trial.id}" + f", with {faults}" * bool(faults)
    if trial.call:
        return story_phrase(trial.story) or f"{faults or 'a fault'}, last at {call_phrase(trial.call)}"
    parts = [
        f"the scenario {trial.scenario}" if trial.scenario else "",
        f"the {trial.mutation} mutation" if trial.mutation else "",
        faults or (f"{trial.profile}, which delivered no fault" if trial.profile else ""),
    ]
    return ", with ".join(filter(None, parts)) or trial.id


def trial_name(trial: TrialResult) -> str:
    """What sets a trial apart from all others. A conversation or a file keeps its id, which commands take."""
    if trial.kind == "conversation":
        return trial.id
    if trial.kind == "replay" and not trial.scenario:
        return f"the file {trial.id}"
    if trial.kind == "scenario":
        return trial_phrase(trial)
    asked = (
        trial.prompt_phrase
        if trial.kind == "baseline" or not trial.scenario
        else repr(excerpt(trial.golden, 50))
    )
    return f"{trial_phrase(trial)}, for {asked}"


def few(items: Sequence[str], most: int = 6, separator: str = ", ") -> str:
    """The first of them, as the end of a sentence."""
    more = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(excerpt(item, 200) for item in items[:most]) + more + "."


def capitalised(phrase: str) -> str:
    """A phrase that begins with a fault's name is left alone, since users type that name."""
    return phrase[0].upper() + phrase[1:] if phrase.startswith(("the ", "a ", "conversation ")) else phrase


def _fault_phrase(planned: str) -> str:
    if not (found := _PLANNED_FAULT.fullmatch(planned)):
        return planned
    if found["extent"] == "at":
        return f"{found['fault']} at {call_phrase(found['call'])}"
    name, number = _parts_of(found["call"])
    return f"{found['fault']} at every call to {name}" + f", from the {_ordinal(number)} on" * (number > 1)


def _parts_of(label: str) -> tuple[str, int]:
    found = _CALL.fullmatch(label)
    assert found is not None
    return "the model" if found["name"].startswith("model ") else found["name"], int(found["number"] or 0)


def _ordinal(number: int) -> str:
    if number <= len(_ORDINALS):
        return _ORDINALS[number - 1]
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
