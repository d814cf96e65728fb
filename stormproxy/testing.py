"""What the `storm` fixture gives a test. docs/pytest.md says what is public."""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from stormproxy.config.documents import explain
from stormproxy.core.errors import UserError
from stormproxy.engine.proxy_client import Traffic, start_proxy
from stormproxy.network.addresses import ANY_PORT
from stormproxy.network.environment import BYPASS_ADVICE, agent_variables
from stormproxy.network.probing import Probe
from stormproxy.probe import hooks, settings
from stormproxy.reports.timeline import exchange_lines
from stormproxy.rules.loading import load_profile
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import TrialSpec
from stormproxy.session.records import ExchangeRecord
from stormproxy.suites.agents import AgentSpec
from stormproxy.suites.functions import find_functions

_A_DAY = 24 * 60 * 60


class BackgroundProxy:
    """A proxy whose client has an event loop in a thread of its own, because a test may be running another loop."""

    def __init__(self, upstream_ca: Path | None) -> None:
        self._upstream_ca = upstream_ca
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._stack = AsyncExitStack()

    def __enter__(self) -> Self:
        self._thread.start()
        self.client = self.wait(
            self._stack.enter_async_context(start_proxy(ANY_PORT, None, self._upstream_ca))
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.wait(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def wait[T](self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class Storm:
    def __init__(self, proxy: BackgroundProxy, name: str, folder: Path) -> None:
        self._proxy, self._client, self._lane = proxy, proxy.client, proxy.client.main_lane
        self._name = name
        self._folder = folder
        self._past: list[tuple[Traffic, bool]] = []
        self._needs_faults: bool | None = None
        self.url = self._lane.proxy_url
        self._probe = Probe(self.url, self._client.roots, folder)
        self.env = agent_variables(self.url, self._client.roots, os.environ) | self._probe.variables(
            os.environ
        )
        hooks.install(self.env)

    def apply(
        self,
        *profiles: str | Path | Mapping[str, Any],
        rules: Iterable[Mapping[str, Any]] = (),
        seed: int = 0,
        tools: Mapping[str, Mapping[str, Any]] | None = None,
        require_faults: bool = True,
    ) -> None:
        """Replace the rules in force. A profile is a name, a file or, as a mapping, one rule."""
        inline = [*(each for each in profiles if isinstance(each, Mapping)), *rules]
        named = [load_profile(str(each), self._folder) for each in profiles if not isinstance(each, Mapping)]
        try:
            named += [Profile.model_validate({"name": "inline", "rules": inline})] if inline else []
            given = {
                "id": self._name,
                "seed": seed,
                "profiles": named,
                "tools": tools,
                "lease_seconds": _A_DAY,
            }
            spec = TrialSpec.model_validate(given)
        except ValidationError as error:
            raise UserError("storm: " + "; ".join(message for _, message in explain(error))) from None
        agent = AgentSpec(type="none", cwd=self._folder, env={"PYTHONPATH": os.pathsep.join(sys.path)})
        self._probe.route(find_functions(spec.tools, agent))
        self.env[settings.VARIABLE] = os.environ[settings.VARIABLE] = self._probe.variables({})[
            settings.VARIABLE
        ]
        hooks.install(self.env)
        self.finish()
        self._proxy.wait(self._client.begin_trial(self._lane, spec))
        self._needs_faults = bool(named) and require_faults

    def clear(self) -> None:
        self.apply()

    @property
    def exchanges(self) -> list[ExchangeRecord]:
        return [exchange for traffic, _ in self._trials() for exchange in traffic.exchanges]

    @property
    def faults(self) -> list[str]:
        """The names of the faults that were delivered, in order."""
        return [fault.fault for exchange in self.exchanges for fault in exchange.faults]

    def finish(self) -> None:
        if self._needs_faults is not None:
            self._past.append((self._proxy.wait(self._client.end_trial(self._lane)), self._needs_faults))
            self._needs_faults = None

    def close(self) -> None:
        self.finish()
        hooks.install({})
        self._probe.close()

    def timeline(self) -> str:
        return "\n".join(line for exchange in self.exchanges for line in exchange_lines(exchange))

    def doubts(self) -> list[str]:
        doubts = self._probe.problems()
        for traffic, needs_faults in self._trials():
            doubts += [
                *traffic.problems,
                *(each.proxy_error for each in traffic.exchanges if each.proxy_error),
            ]
            if needs_faults and not traffic.exchanges:
                doubts.append(f"No traffic reached the proxy. Make clients inside the test. {BYPASS_ADVICE}")
            elif needs_faults and not any(each.faults for each in traffic.exchanges):
                doubts += [stats.shortfall() for stats in traffic.rule_stats]
        return doubts

    def _trials(self) -> list[tuple[Traffic, bool]]:
        if self._needs_faults is None:
            return self._past
        return [*self._past, (self._proxy.wait(self._client.traffic_so_far(self._lane)), self._needs_faults)]
