"""One call of a routed function. The proxy says whether its body runs, and what its caller gets."""

from __future__ import annotations

import contextvars
import socket
import threading
from contextlib import contextmanager, suppress

from . import callers, claims, messages, settings
from .channel import CLIENT, EXIT, SERVER, Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FunctionType
    from typing import Any


def call_sync(
    function: settings.Function, real: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if (call := _begin(function, real.__code__, args, kwargs)) is None:
        return real(*args, **kwargs)
    with call:
        if call.ask():
            with call.running():
                call.result = real(*args, **kwargs)
            call.tell()
        return call.outcome()


async def call_async(
    function: settings.Function, real: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if (call := _begin(function, real.__code__, args, kwargs)) is None:
        return await real(*args, **kwargs)
    with call:
        if await _in_thread(call.ask):
            with call.running():
                call.result = await real(*args, **kwargs)
            await _in_thread(call.tell)
        return call.outcome()


def _begin(
    function: settings.Function, code: CodeType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Call | None:
    """None if the function is no longer routed, as after the test that named it."""
    given = settings.current()
    names = [name for name, each in given["functions"].items() if each == function] if given else []
    arguments = {**dict(zip(code.co_varnames[: code.co_argcount], args)), **kwargs}
    if more := args[code.co_argcount :]:
        arguments[code.co_varnames[code.co_argcount + code.co_kwonlyargcount]] = more
    if not (given and names):
        return None
    callers.note(f"tool {names[0]}")
    return _Call(given["proxy"], names[0], arguments)


class _Call:
    def __init__(self, proxy: str, name: str, arguments: dict[str, Any]) -> None:
        self.result: Any = None
        self._exception: Exception | None = None
        self._proxy = proxy
        self._name = name
        self._arguments = arguments
        self._channel: Channel | None = None
        self._is_over = False

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        if self._channel:
            # This also wakes a thread that still waits for the proxy, when the call was cancelled.
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_RDWR)
            self._channel.close()

    def ask(self) -> bool:
        """Returns whether the body is to run."""
        try:
            request = messages.describe_arguments(self._arguments)
            channel = self._channel = Channel(self._proxy, {"kind": "function", "name": self._name})
            if self._is_over:
                channel.close()
            claims.ignore(channel.socket)
            channel.send(CLIENT, request)
            tag, reply = channel.receive()
        except Exception as error:
            self._report(error)
            self._channel = None
            if not settings.is_held():
                return True
            tag, reply = EXIT, b""
        if tag != SERVER:
            self._take(tag, reply)
        return tag == SERVER

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with claims.sockets_of(self._channel):
                yield
        except Exception as exception:
            self._exception = exception

    def tell(self) -> None:
        if self._channel is None:
            return
        try:
            failure = self._exception
            own = messages.describe_exception(failure) if failure else messages.describe_result(self.result)
            self._channel.send(SERVER, own)
            tag, reply = self._channel.receive()
        except Exception as error:
            self._report(error)
            return
        # With no fault the caller gets the very object that the function returned or raised.
        if reply != own:
            self._take(tag, reply)

    def outcome(self) -> Any:
        if self._exception is not None:
            raise self._exception
        return self.result

    def _take(self, tag: bytes, reply: bytes) -> None:
        if tag == EXIT:
            self._exception = ConnectionError("The connection was lost before a reply came.")
            return
        try:
            self.result, self._exception = messages.read_reply(reply)
        except Exception as error:
            problem = f"The recorded result of {self._name} cannot be rebuilt: {error}."
            settings.report(problem)
            self._exception = RuntimeError(problem)

    def _report(self, error: Exception) -> None:
        if not self._is_over:
            settings.report(f"The probe could not route a call of {self._name} ({error}).")


async def _in_thread(work: Callable[[], Any]) -> Any:
    """The loop's own executor is not used, because hung calls would fill it and keep the process from exiting."""
    import asyncio
    from concurrent.futures import Future

    try:
        asyncio.get_running_loop()
    except RuntimeError:  # Another event loop, such as trio's, is running the function.
        return work()
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()
    context = contextvars.copy_context()
    threading.Thread(target=lambda: done.set_result(context.run(work)), daemon=True).start()
    return await asyncio.wrap_future(done)
