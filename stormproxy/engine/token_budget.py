"""Keeps a whole hunt within --max-live-tokens, although its trials run at the same time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# A trial may need more than its clean run, since failures make a conversation longer.
_CLEAN_RUNS_PER_TRIAL = 4


class TokenBudget:
    def __init__(self, limit: int, spent: Callable[[], int]) -> None:
        self._limit = limit
        self._spent = spent
        self._reserved = 0
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def allowance(self, clean_tokens: int) -> AsyncIterator[int]:
        """The tokens that one trial may use. It waits while other trials hold what it needs."""
        wanted = _CLEAN_RUNS_PER_TRIAL * clean_tokens or self._limit
        async with self._changed:
            await self._changed.wait_for(lambda: not self._reserved or self._left >= wanted)
            granted = max(0, min(wanted, self._left))
            self._reserved += granted
        try:
            yield granted
        finally:
            self._reserved -= granted
            async with self._changed:
                self._changed.notify_all()

    @property
    def _left(self) -> int:
        return self._limit - self._spent() - self._reserved
