"""Where in its code an agent crashed, made a call, or was waiting when its time ran out."""

from stormproxy.session.parts import Part


class Location(Part):
    file: str
    """Relative to the agent's folder or, for a library, to where it is installed."""
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


class Frame(Location):
    library: bool = False

    @property
    def location(self) -> Location:
        return Location(file=self.file, line=self.line, function=self.function)


class Stack(Part):
    frames: tuple[Frame, ...] = ()
    """From the outermost."""
    exception: str | None = None
    message: str | None = None
    sleeping: bool | None = None
    """The agent was in a sleep, and not waiting for a reply."""

    @property
    def own_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if not frame.library]

    @property
    def location(self) -> Location | None:
        """The innermost place in the user's own code."""
        return next((frame.location for frame in reversed(self.own_frames)), None)

    @property
    def library_location(self) -> Location | None:
        """The innermost place of all, if that is in a library."""
        return next((frame.location for frame in self.frames[-1:] if frame.library), None)
