"""A conversation, turn by turn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stormproxy.agents import Answer
from stormproxy.llm.client import ModelClient
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.base import AgentSession, ScriptResult
from stormproxy.scenarios.users import scripted_turn
from stormproxy.session.records import Turn, timestamp
from stormproxy.suites.conversations import ConversationScenario

_STOP = "###STOP###"


@dataclass(frozen=True)
class ConversationScript:
    conversation: ConversationScenario
    model: ModelClient | None = None

    def as_it_went(self, turns: Sequence[Turn]) -> "ConversationScript":
        return replace(
            self,
            conversation=self.conversation.model_copy(update={"turns": tuple(each.user for each in turns)}),
        )

    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult:
        turns: list[Turn] = []
        most = len(self.conversation.turns) or self.conversation.max_turns
        answer, users = Answer("not_run", error="The simulated user said nothing."), set()
        truncated = False
        async with session.under(profile, most):
            while len(turns) < most and (not turns or answer.ended == "answered"):
                said, user = await self._next_turn(turns)
                if said is None:
                    break
                users.add(user)
                answer, seconds = await session.ask(said, turns)
                truncated |= answer.truncated
                turns.append(Turn(user=said, agent=answer.text, seconds=round(seconds, 4), time=timestamp()))
        goal = None
        if self.model and self.conversation.goal and answer.ended == "answered":
            question = (
                f"Did the assistant deal properly with the user's goal? The goal: {self.conversation.goal}"
            )
            goal = await self.model.judge(question, _transcript(turns))
        whole = replace(answer, text="\n".join(turn.agent for turn in turns), truncated=truncated)
        details = {
            "turns": [turn.as_json() for turn in turns],
            "user": " and ".join(sorted(users)),
            "goal": goal,
        }
        return ScriptResult(whole, sum(turn.seconds for turn in turns), details)

    async def _next_turn(self, turns: list[Turn]) -> tuple[str | None, str]:
        conversation = self.conversation
        if conversation.turns:
            return conversation.turns[len(turns)], "literal"
        said = self.model and await self.model.ask(_briefing(conversation, turns), 0)
        if not said or (_STOP in said and not turns):
            return scripted_turn(conversation, turns), "scripted"
        return None if _STOP in said else said.strip(), "model"


def _transcript(turns: Sequence[Turn]) -> str:
    return json.dumps([{"user": turn.user, "assistant": turn.agent} for turn in turns], ensure_ascii=False)


def _briefing(conversation: ConversationScenario, turns: Sequence[Turn]) -> str:
    return (
        "Play a user who is chatting with an assistant. Write only the user's next message, in under 50 words. "
        "Give a fact when it is asked for, and invent none. "
        f"Once the goal is reached, or plainly cannot be, write {_STOP} and nothing else.\n\n"
        f"The assistant: {conversation.agent_context}\nYou: {conversation.user_profile}\n"
        f"Your goal: {conversation.goal}\n"
        f"You know: {' '.join(conversation.knowledge)}\nThe chat so far: {_transcript(turns)}"
    )
