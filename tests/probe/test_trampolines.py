import asyncio
import inspect
import textwrap

import pytest

from stormproxy.probe.trampolines import original_function, rewrite_in_place, trampoline

SOURCE = '''
def plain(a, b=2, /, c=3, *more, d, e=5, **rest) -> int:
    """Adds things up."""
    return a, b, c, more, d, e, rest

class Base:
    def refund(self, order):
        return "base"

class Shop(Base):
    __secret = "kept"

    async def refund(self, order):
        return super().refund(order), self.__secret, order

    @staticmethod
    def generic[T](value: T) -> T:
        return value

def make(user):
    calls = 0
    def nested(order):
        nonlocal calls
        calls += 1
        return user, order, calls
    return nested
'''


@pytest.fixture
def module():
    def replace(code):
        def handler(scope, args, kwargs):
            names["seen"].append(code.co_name)
            return original_function(code, scope)(*args, **kwargs)

        return trampoline(code, handler)

    names, code = {"seen": []}, compile(textwrap.dedent(SOURCE), "shop.py", "exec")
    rewrite_in_place(code, dict.fromkeys(("plain", "Shop.refund", "Shop.generic", "make.nested"), replace))
    exec(code, names)
    return names


def test_frameworks_read_the_same_signature_docstring_and_place(module):
    exec(compile(SOURCE, "shop.py", "exec"), untouched := {})

    def seen_by_a_framework(names):
        functions = names["plain"], names["Shop"].refund, names["make"]("u")
        return [
            (inspect.signature(each), each.__doc__, each.__qualname__, each.__code__.co_firstlineno)
            for each in functions
        ]

    assert seen_by_a_framework(module) == seen_by_a_framework(untouched)
    assert inspect.iscoroutinefunction(module["Shop"].refund)


def test_arguments_closures_and_super_work_as_before(module):
    assert module["plain"](1, 7, 8, 9, d=4, a=0) == (1, 7, 8, (9,), 4, 5, {"a": 0})
    assert asyncio.run(module["Shop"]().refund("A-1")) == ("base", "kept", "A-1")
    assert module["Shop"].generic(3) == 3
    nested = module["make"]("ann")
    assert [nested("A-1"), nested("B-2")] == [("ann", "A-1", 1), ("ann", "B-2", 2)]
    assert module["seen"] == ["plain", "refund", "generic", "nested", "nested"]
