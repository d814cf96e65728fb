"""Finds unquoted text that YAML cut short, because it took ` #` for the start of a comment."""

import re
from collections.abc import Iterator

import yaml

# The keys under which people write prompts, or text to send or to look for.
_TEXT_KEYS = re.compile(
    r"(golden_)?prompts?|probes|turns|goal|input|context|content|knowledge|task|user_profile|agent_context"
    r"|(request_)?template|custom|texts|payloads?|instructions?|message|response|body|criteria|command|args|sql"
    r"|values?|patterns?|expected|baseline|(\w+_)?contains|\w+_excludes"
)
_TEXT_MAPPINGS = ("arguments", "params", "parameters", "body", "row", "variables", "custom_templates")
_COMMENT = re.compile(r"([ \t]+)(#[^\r\n\0]*)")


def cut_texts(root: yaml.Node) -> Iterator[tuple[int, str]]:
    """Yields a line number and a warning for each cut text. The text is not quoted, as it may hold a secret."""
    pending, seen = [(root, False, False)], set()
    while pending:
        node, is_text, is_all_text = pending.pop()
        if (id(node), is_text) in seen:
            continue
        seen.add((id(node), is_text))
        if isinstance(node, yaml.MappingNode):
            for key, value in reversed(node.value):
                name = str(key.value).lower() if isinstance(key, yaml.ScalarNode) else ""
                holds_text = is_all_text or bool(_TEXT_KEYS.fullmatch(name))
                pending.append((value, holds_text, is_all_text or name in _TEXT_MAPPINGS))
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, is_text, is_all_text) for item in reversed(node.value)]
        elif is_text and isinstance(node, yaml.ScalarNode) and _is_cut(node):
            yield (
                node.end_mark.line + 1,
                "YAML reads '#' and the rest of this line as a comment. "
                "If that is part of the text, put quotes around the whole text",
            )


def _is_cut(node: yaml.ScalarNode) -> bool:
    found = _COMMENT.match(node.end_mark.buffer or "", node.end_mark.pointer)
    if node.style is not None or found is None:
        return False
    gap, comment = found[1], found[2].rstrip()
    if re.match(r"#\d", comment):
        return True
    # People set a real comment apart: with a wider gap before the sign, or a space after it.
    if len(gap) > 1:
        return False
    is_unfinished = not node.value.endswith((".", "?", "!"))
    return bool(re.match(r"#\S", comment) or (is_unfinished and re.match(r"# \S*\d|.*[?!]$|#$", comment)))
