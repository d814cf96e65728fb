"""Finds out how the suite's agent must be given the turns of a recorded conversation."""

from collections.abc import Sequence
from dataclasses import replace

from stormproxy.checks.verdicts import REPLAY_MISS
from stormproxy.core.text import plural
from stormproxy.engine.engine import Engine
from stormproxy.engine.trials import Trial
from stormproxy.replay.cassette import Live
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.session.records import ExchangeRecord
from stormproxy.suites.agents import CommandSpec


async def as_it_was_asked(
    engine: Engine, trial: Trial, replies: Sequence[ExchangeRecord], live: Live
) -> Trial:
    """The trial in a form under which the agent makes the recorded calls again."""
    if not isinstance(trial.script, ConversationScript):
        return trial
    turns, forms = trial.script.conversation.turns, [trial]
    if isinstance(engine.suite.agent, CommandSpec):
        # A chat on the command line reads one turn from each line of its input.
        forms.append(replace(trial, script=None, case=replace(trial.case, prompt="\n".join(turns))))
    for form in forms:
        source = await engine.load_cassette(replies, engine.suite.volatility(), "none", learns=True)
        run = await engine.run(replace(form, name=f"{trial.name}-turns-check", source=source), keep=False)
        if run.result.check != REPLAY_MISS:
            return form
    if live != "none":
        return trial
    engine.note(
        f"Only the first turn of {run.result.prompt_phrase} was hunted. "
        f"Given its {plural(len(turns) - 1, 'later turn')}, the agent "
        "makes other calls than it did in the recording. Check `agent.history`, or leave out --offline."
    )
    return replace(trial, script=None)
