"""Each golden prompt's mutations: from the suite's model where it has one, and else from the seed."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field

from stormproxy.core.seeds import generator
from stormproxy.core.text import excerpt, plural
from stormproxy.llm.client import ModelClient
from stormproxy.mutations import Mutation, mutate, shares
from stormproxy.mutations.custom import from_template, is_for_a_model
from stormproxy.mutations.written import accepted, instruction_for
from stormproxy.suites.suite import Suite


@dataclass
class Variations:
    suite: Suite
    seed: int
    model: ModelClient | None = None
    by_prompt: dict[str, dict[str, list[Mutation]]] = field(default_factory=dict)
    _unusable: int = 0

    async def generate(self) -> None:
        for prompt in dict.fromkeys(golden.prompt for golden in self.suite.golden_prompts):
            wanted = self._wanted(prompt)
            made = await asyncio.gather(
                *(self._of_type(prompt, name, count) for name, count in wanted.items())
            )
            self.by_prompt[prompt] = dict(zip(wanted, made, strict=True))

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.model and self.model.problem:
            notes.append(
                f"The model {self.model.problem.rstrip('.')}. Built-in mutations were used in its place."
            )
        if self._unusable:
            count = plural(self._unusable, "mutation")
            notes.append(
                f"{count} from the model came back empty, repeated, unchanged or without an id; built-in ones stood in."
            )
        return notes + list(self._omissions())

    def _omissions(self) -> Iterator[str]:
        for name in dict.fromkeys(name for made in self.by_prompt.values() for name in made):
            if prompts := [prompt for prompt, made in self.by_prompt.items() if made.get(name) == []]:
                others = f" and {plural(len(prompts) - 1, 'other prompt')}" * (len(prompts) > 1)
                cure = "" if self.model else " A `model` in the suite can write one."
                yield (
                    f"No {name} mutation could be made of '{excerpt(prompts[0], 60)}'{others}, "
                    f"so it is left out of the score.{cure}"
                )

    def _wanted(self, prompt: str) -> dict[str, int]:
        settings, rules = self.suite.mutations, self.suite.advanced.skip_rules
        wanted = shares(settings.count, list(dict.fromkeys(settings.types)))
        if settings.count and settings.templates:
            wanted.setdefault("custom", len(settings.templates))
        return {
            name: count
            for name, count in wanted.items()
            if not any(rule.skips(prompt, name) for rule in rules)
        }

    async def _of_type(self, prompt: str, name: str, count: int) -> list[Mutation]:
        if name == "custom" and (templates := self.suite.mutations.templates):
            return await self._from_templates(prompt, templates, count)
        numbers = range(1, count + 1)
        written = await asyncio.gather(
            *(self._write(name, prompt, instruction_for(name, prompt, n), n) for n in numbers)
        )
        distinct = {mutation.text: mutation for mutation in written if mutation}
        self._unusable += sum(map(bool, written)) - len(distinct)
        return [*distinct.values(), *mutate(prompt, name, count - len(distinct), self.seed)]

    async def _from_templates(self, prompt: str, templates: list[str], count: int) -> list[Mutation]:
        if len(templates) > count:
            templates = generator(self.seed, prompt, "custom").sample(templates, count)
        made = []
        for template in templates:
            mutation = from_template(template, prompt)
            made.append(
                await self._write("template", prompt, mutation.text, 1)
                if is_for_a_model(template)
                else mutation
            )
        return list(filter(None, made))

    async def _write(self, name: str, prompt: str, instruction: str, number: int) -> Mutation | None:
        text = await self.model.ask(instruction, number) if self.model else None
        if text is None:
            return None
        mutation = accepted(name, prompt, text, number)
        self._unusable += mutation is None
        return mutation
