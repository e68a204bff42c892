"""Sets keys in a YAML text by splicing it. Loading and dumping would reflow lines that the user wrote."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

from aavalid.messages.remedy_settings import yaml_value

_INDENT = 2


@dataclass
class _Node:
    """A value and its place in the text. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, events.MappingStartEvent)

    @property
    def is_block(self) -> bool:
        return bool(self.children) and not self.event.flow_style

    def entry(self, name: str) -> "tuple[_Node, _Node] | None":
        pairs = zip(self.children[::2], self.children[1::2], strict=True) if self.is_mapping else ()
        return next((pair for pair in pairs if getattr(pair[0].event, "value", None) == name), None)


def with_keys(text: str, path: Sequence[str], keys: Mapping[str, Any]) -> str:
    """Sets them in the mapping at `path`, which is made if it isn't there. Every other character stays."""
    for key, value in keys.items():
        text = _set(text, _parse(text), [*path, key], value)
    return text


def entry_lines(text: str, path: Sequence[str]) -> list[str]:
    """The lines of the key at `path` and its value. There are none if it isn't there."""
    key = node = _parse(text)
    for name in path:
        if not (entry := node.entry(name)):
            return []
        key, node = entry
    return text[_line_start(text, key.start) : _line_end(text, node.end)].splitlines()


def _parse(text: str) -> _Node:
    stream = iter(YAML(typ="safe", pure=True).parse(text))
    return _node(text, next(event for event in stream if isinstance(event, events.NodeEvent)), stream)


def _node(text: str, event: Any, stream: Iterator[Any]) -> _Node:
    node = _Node(event, event.start_mark.index, event.end_mark.index)
    if not isinstance(event, events.CollectionStartEvent):
        while node.end > node.start and text[node.end - 1].isspace():  # A block of text takes in the next blank lines.
            node.end -= 1
        return node
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        child = _node(text, event, stream)
        if node.is_mapping and len(node.children) % 2 and child.start == child.end:
            # The parser puts a value that was left out at the next key.
            child.start = child.end = text.index(":", node.children[-1].end) + 1
        node.children.append(child)
    node.end = node.children[-1].end if node.is_block else event.end_mark.index
    return node


def _set(text: str, node: _Node, path: Sequence[str], value: Any) -> str:
    if path and (entry := node.entry(path[0])):
        return _set(text, entry[1], path[1:], value)
    if not path and node.is_block and isinstance(value, list):
        return _set_items(text, node, value)
    if not path:
        return _replaced(text, node, yaml_value(value))
    if node.is_block:
        first = node.children[0].start
        lines = [f"{yaml_value(name)}:" for name in path]
        lines[-1] += f" {yaml_value(value)}"
        indent = first - _line_start(text, first)
        return _inserted(text, node.end, [" " * (indent + _INDENT * depth) + line for depth, line in enumerate(lines)])
    pair = _flow_pair(path, value)
    if node.children:
        end = node.children[-1].end
        return f"{text[:end]}, {pair}{text[end:]}"
    merged = f"<<: {text[node.start : node.end]}, " if isinstance(node.event, events.AliasEvent) else ""
    return _replaced(text, node, f"{{{merged}{pair}}}")


def _set_items(text: str, node: _Node, values: list[Any]) -> str:
    """A list with an item on each line stays so, and keeps the comments beside them."""
    items = node.children
    dash = text[_line_start(text, items[-1].start) : items[-1].start]
    text = _inserted(text, node.end, [dash + yaml_value(value) for value in values[len(items) :]])
    for place, item in reversed(list(enumerate(items))):
        start, end = _line_start(text, item.start), _line_end(text, item.end)
        if place < len(values):
            text = text if item.event.value == values[place] else _replaced(text, item, yaml_value(values[place]))
        elif comment := text[item.end : end].strip():
            text = text[: text.index("-", start)] + comment + text[end:]
        else:
            text = text[: _line_end(text, start - len(_newline(text)))] + text[end:]
    return text


def _flow_pair(path: Sequence[str], value: Any) -> str:
    inner = f"{{{_flow_pair(path[1:], value)}}}" if path[1:] else yaml_value(value)
    return f"{yaml_value(path[0])}: {inner}"


def _replaced(text: str, node: _Node, new: str) -> str:
    has_anchor = node.event.anchor and not isinstance(node.event, events.AliasEvent)
    before = f"&{node.event.anchor} " if has_anchor else " " if node.start == node.end else ""
    return text[: node.start] + before + new + text[node.end :]


def _inserted(text: str, after: int, lines: Sequence[str]) -> str:
    end = _line_end(text, after)
    return text[:end] + "".join(_newline(text) + line for line in lines) + text[end:]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _line_start(text: str, place: int) -> int:
    return text.rfind("\n", 0, place) + 1 or int(text.startswith("\N{BYTE ORDER MARK}"))


def _line_end(text: str, place: int) -> int:
    line = text[place:].partition("\n")[0]
    return place + len(line.removesuffix("\r"))
