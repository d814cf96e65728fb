"""Which trials may work at once."""

import asyncio
import itertools

from stormproxy.engine.cores import Cores


def test_a_trial_waits_for_a_core_while_the_machine_is_busy():
    async def main():
        looks, order = [], []
        cores = Cores(1, idle_seconds=lambda: looks.append(1) or 0)

        async def second():
            async with cores.take():
                order.append("second")

        async with cores.take() as give_up:
            waiting = asyncio.create_task(second())
            while len(looks) < 6:
                await asyncio.sleep(0.01)
            order.append("given up")
            give_up()
            await waiting
        return order

    assert asyncio.run(main()) == ["given up", "second"]


def test_a_trial_that_leaves_the_machine_idle_loses_its_core():
    async def main():
        cores = Cores(1, idle_seconds=itertools.count(step=1000).__next__)
        async with asyncio.timeout(60), cores.take(), cores.take(), cores.take():
            pass

    asyncio.run(main())


def test_a_core_that_is_given_up_twice_is_freed_once():
    async def main():
        cores, working, most = Cores(1, idle_seconds=lambda: 0), [], []

        async def work():
            async with cores.take() as give_up:
                working.append(1)
                await asyncio.sleep(0)
                most.append(len(working))
                working.pop()
                give_up()

        await asyncio.gather(*(work() for _ in range(5)))
        return max(most)

    assert asyncio.run(main()) == 1
