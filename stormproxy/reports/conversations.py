"""A recording's conversations, one to a line."""

from collections.abc import Iterator

from stormproxy.core.text import excerpt, plural
from stormproxy.history.traffic import Traffic
from stormproxy.session.records import timestamp


def conversation_lines(traffic: Traffic) -> Iterator[str]:
    for conversation in traffic.conversations:
        recorded, outlines = traffic.read(conversation, {}), conversation.outlines
        failures = sum(each.failed for each in outlines)
        calls = plural(len(outlines), "call") + f", {failures} failed" * bool(failures)
        said = "(no last words)" if recorded.lacks_its_end else excerpt(recorded.turns[-1].text, 60)
        asked = excerpt(recorded.history.prompt, 50) or "(no prompt)"
        yield f"{conversation.id:<6} {timestamp(outlines[0].start)[11:19]}  {calls:<19} {asked} → {said}"
    yield ""
    yield (
        f"{plural(len(traffic.conversations), 'conversation')}, and {plural(len(traffic.unplaced), 'call')} that "
        "could not be placed in one."
    )
