"""A chaos proxy for AI agents. docs/compatibility.md says what is public."""

__version__ = "0.1.0"
__all__ = ["test_agent"]


def test_agent[T](function: T) -> T:
    """Marks the function to call when a suite names only its module."""
    function.__stormproxy_agent__ = True  # type: ignore[attr-defined]
    return function


# Or pytest would collect it from any test module that imports it.
test_agent.__test__ = False  # type: ignore[attr-defined]
