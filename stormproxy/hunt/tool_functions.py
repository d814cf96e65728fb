"""Finds the Python function behind a tool, from the name by which the model knows the tool."""

import ast
from collections.abc import Iterator
from pathlib import Path

from stormproxy.suites.source_files import definitions_in, is_generator, parse_file, python_files

# Frameworks call one of these on a tool that is a class.
_TOOL_METHODS = ("_run", "_arun", "forward", "run", "execute", "call", "__call__")


def functions_for(tool: str, folder: Path) -> list[str]:
    """Each as `module:name`. Functions that are given the name outrank those that merely have it."""
    trees = {file: tree for file in python_files(folder) if not _is_test(file) and (tree := parse_file(file))}
    given = {name for tree in trees.values() for name in _functions_named_as(tool, tree)}
    defined = [
        (file, qualname, node.name)
        for file, tree in trees.items()
        for qualname, node in definitions_in(tree)
        if not is_generator(node)
    ]

    def matching(names: set[str]) -> list[str]:
        fitting = (each for each in defined if each[2] in names or each[1] in names)
        return list(dict.fromkeys(f"{_module_of(file, folder)}:{qualname}" for file, qualname, _ in fitting))

    return matching(given) or matching({tool})


def _functions_named_as(tool: str, tree: ast.Module) -> Iterator[str]:
    def is_tool(node: ast.AST | None) -> bool:
        return isinstance(node, ast.Constant) and node.value == tool

    def arguments_of(call: ast.Call) -> list[ast.expr]:
        return [*call.args, *(keyword.value for keyword in call.keywords)]

    def names_in(nodes: list[ast.expr]) -> Iterator[str]:
        yield from (each.id for each in nodes if isinstance(each, ast.Name))
        yield from (each.attr for each in nodes if isinstance(each, ast.Attribute))

    for node in ast.walk(tree):
        match node:
            # @tool("refund"), or @function_tool(name_override="refund")
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                calls = (each for each in node.decorator_list if isinstance(each, ast.Call))
                if any(is_tool(each) for call in calls for each in arguments_of(call)):
                    yield node.name
            # Tool(name="refund", func=issue_refund)
            case ast.Call() if any(
                each.arg and "name" in each.arg and is_tool(each.value) for each in node.keywords
            ):
                yield from names_in(arguments_of(node))
            # {"refund": issue_refund}
            case ast.Dict():
                yield from names_in(
                    [value for key, value in zip(node.keys, node.values, strict=True) if is_tool(key)]
                )
            # class Refund(BaseTool): name = "refund"
            case ast.ClassDef() if any(is_tool(getattr(each, "value", None)) for each in node.body):
                yield from (f"{node.name}.{method}" for method in _TOOL_METHODS)


def _is_test(file: Path) -> bool:
    return file.name.startswith("test_") or file.name == "conftest.py"


def _module_of(file: Path, folder: Path) -> str:
    path = file.relative_to(folder)
    parts = [part for part in path.with_suffix("").parts if part != "__init__"]
    return ".".join(parts) if parts and all(map(str.isidentifier, parts)) else str(path)
