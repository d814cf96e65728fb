"""Pairs a renamed model with the recorded one, so that a file's rules still meet the calls that they were made for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from stormproxy.dialects import ApiCall
from stormproxy.replay.edits import ModelRequest, counterparts, is_model_call
from stormproxy.session.records import ExchangeRecord, RequestRecord, Volatility


class ModelNames:
    """Each model of a trial stands for at most one recorded model, so that a fallback stays a different model."""

    def __init__(self, runs: Iterable[Sequence[ExchangeRecord]], volatility: Volatility) -> None:
        self._volatility = volatility
        failed = next((run for run in runs if any(each.faults for each in run)), ())
        self._calls = [each for each in failed if is_model_call(each) and each.model]
        self._requests = {at: ModelRequest.of(each, volatility) for at, each in enumerate(self._calls)}
        self._recorded: dict[str, str] = {}

    def with_recorded_name(self, call: ApiCall, request: RequestRecord) -> ApiCall:
        if not call.model:
            return call
        sent = ModelRequest.read(request, self._volatility, datetime.now(UTC))
        name = self._recorded.get(call.model) or self._pair(call.model, sent)
        if name is None or name == call.model:
            return call
        paths = (
            each.request.path
            for at, each in enumerate(self._calls)
            if each.model == name and self._requests[at].route == sent.route
        )
        target = next(paths, call.request.target)
        return replace(
            call, as_recorded=replace(call, model=name, request=replace(call.request, target=target))
        )

    def _pair(self, model: str, sent: ModelRequest) -> str | None:
        taken = set(self._recorded.values())
        names = [self._calls[at].model for at in counterparts(sent, self._requests)]
        if any(each.model == model for each in self._calls):
            names.insert(0, model)
        # A model whose own name is taken, as an old primary that is now the fallback, must escape that name's rules.
        spare = f"another {model}" if model in taken else None
        if name := next((each for each in names if each not in taken), spare):
            self._recorded[model] = name
        return name
