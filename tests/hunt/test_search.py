"""The order in which the sweep's trials get their lanes."""

import asyncio
from types import SimpleNamespace

import pytest

from stormproxy.hunt.candidates import Aim
from stormproxy.hunt.search import Search


def order_of(names, waiting_lanes):
    """A fault whose name starts with `hang` holds its lane until every other task has had its turn."""
    events, added = [], []

    async def run(_, plan):
        events.append(f"{plan[0].name} starts")
        for _ in range(100 if plan[0].traits.waits else 1):
            await asyncio.sleep(0)
        events.append(f"{plan[0].name} ends")

    def fault(name):
        return SimpleNamespace(name=name, alone=True, traits=SimpleNamespace(waits=name.startswith("hang")))

    engine = SimpleNamespace(emit=lambda _: None, add_lanes=added.append)
    search = Search(engine, 1, Aim(), SimpleNamespace(run=run, finish=lambda: asyncio.sleep(0)))
    search.add_waiting_lanes(waiting_lanes)
    asyncio.run(search.sweep([(None, fault(name)) for name in names]))
    assert added == [waiting_lanes]
    assert sorted(events) == sorted(f"{name} {what}" for name in names for what in ("starts", "ends"))
    return events


@pytest.mark.parametrize(("waiting_lanes", "is_held_up"), [(0, True), (1, False)])
def test_a_hang_in_a_lane_of_its_own_holds_up_no_other_trial(waiting_lanes, is_held_up):
    events = order_of(["error", "hang", "cut"], waiting_lanes)
    assert (events.index("hang ends") < events.index("cut starts")) == is_held_up


def test_the_other_lanes_take_hangs_once_they_have_nothing_else_to_do():
    events = order_of(["error", "hang 1", "hang 2"], waiting_lanes=1)
    assert events.index("hang 2 starts") < events.index("hang 1 ends")
