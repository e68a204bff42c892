"""Sets keys in a YAML text by splicing it. Loading and dumping would reflow lines that the user wrote."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML, events

from aavalid.messages.remedy_settings import yaml_lines, yaml_value

_INDENT = 2


@dataclass
class _Node:
    """A value and its place in the text. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)
    anchored: "_Node | None" = None
    """For an alias: the node that it stands for."""

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, events.MappingStartEvent)

    @property
    def is_list(self) -> bool:
        return isinstance(self.event, events.SequenceStartEvent)

    @property
    def is_block(self) -> bool:
        return bool(self.children) and not self.event.flow_style

    @property
    def scalar(self) -> str | None:
        return getattr((self.anchored or self).event, "value", None)

    def own_entry(self, name: str) -> "tuple[_Node, _Node] | None":
        pairs = zip(self.children[::2], self.children[1::2], strict=True) if self.is_mapping else ()
        return next((pair for pair in pairs if pair[0].scalar == name), None)

    def entry(self, name: str) -> "tuple[_Node, _Node] | None":
        """The key and its value where they are written, which may be behind an alias or a `<<` merge."""
        mapping = self.anchored or self
        if (own := mapping.own_entry(name)) or not (merge := mapping.own_entry("<<")):
            return own
        merged = merge[1].children if merge[1].is_list else [merge[1]]
        return next(filter(None, (other.entry(name) for other in merged)), None)

    def entry_at(self, path: Sequence[str]) -> "tuple[_Node, _Node] | None":
        entry = self.entry(path[0])
        return entry[1].entry_at(path[1:]) if entry and path[1:] else entry


def with_keys(text: str, path: Sequence[str], keys: Mapping[str, Any]) -> str:
    """Sets them in the mapping at `path`, which is made if it isn't there. Every other character stays.

    A value that is a mapping is set key by key.
    """
    for name in reversed(path):
        keys = {name: keys}
    return _set_keys(text, _parse(text), keys)


def entry_lines(text: str, paths: Iterable[Sequence[str]]) -> list[list[str]]:
    """For each path, the lines of its key and value. There are none if it isn't there."""
    root = _parse(text)
    entries = (root.entry_at(path) for path in paths)
    return [
        text[_line_start(text, entry[0].start) : _line_end(text, entry[1].end)].splitlines() if entry else []
        for entry in entries
    ]


def _parse(text: str) -> _Node:
    stream = iter(YAML(typ="safe", pure=True).parse(text))
    return _node(text, next(event for event in stream if isinstance(event, events.NodeEvent)), stream, {})


def _node(text: str, event: Any, stream: Iterator[Any], anchors: dict[str, _Node]) -> _Node:
    node = _Node(event, event.start_mark.index, event.end_mark.index)
    if isinstance(event, events.AliasEvent):
        node.anchored = anchors[event.anchor]
    elif event.anchor:
        anchors[event.anchor] = node
    if not isinstance(event, events.CollectionStartEvent):
        while node.end > node.start and text[node.end - 1].isspace():  # A block of text takes in the next blank lines.
            node.end -= 1
        return node
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        child = _node(text, event, stream, anchors)
        if node.is_mapping and len(node.children) % 2 and child.start == child.end:
            # The parser puts a value that was left out at the next key.
            child.start = child.end = text.index(":", node.children[-1].end) + 1
        node.children.append(child)
    node.end = node.children[-1].end if node.is_block else event.end_mark.index
    return node


def _set_keys(text: str, node: _Node, keys: Mapping[str, Any]) -> str:
    """Edits from the end of the text backwards, so that the offsets of one parse hold throughout."""
    # A new key overrides a merged one, as it should. But a new mapping would hide all the keys of a merged one.
    entries = {name: (node.entry if isinstance(keys[name], Mapping) else node.own_entry)(name) for name in keys}
    if missing := {name: keys[name] for name, entry in entries.items() if not entry}:
        text = _added(text, node, missing)
    present = [(entry[1], keys[name]) for name, entry in entries.items() if entry]
    for old, value in sorted(present, key=lambda pair: -pair[0].start):
        is_on_several_lines = old.is_block or "\n" in text[old.start : old.end]
        if isinstance(value, Mapping):
            text = _set_keys(text, old, value)
        elif isinstance(value, list) and value and old.is_list and old.children and is_on_several_lines:
            text = _set_items(text, old, value)
        else:
            text = _replaced(text, old, yaml_value(value))
    return text


def _added(text: str, node: _Node, keys: Mapping[str, Any]) -> str:
    if node.is_block:
        first = node.children[0].start
        return _inserted(text, node.end, list(_block_lines(keys, first - _line_start(text, first))))
    if node.children:
        end = node.children[-1].end
        return f"{text[:end]}, {yaml_lines(keys, ', ')}{text[end:]}"
    merged = f"<<: {text[node.start : node.end]}, " if node.anchored else ""
    return _replaced(text, node, f"{{{merged}{yaml_lines(keys, ', ')}}}")


def _set_items(text: str, node: _Node, values: list[Any]) -> str:
    """Edits a list item by item, so that each comment stays beside its item. Later items go first, to keep offsets."""
    items, written = node.children, [yaml_value(value) for value in values]
    dash = " " * (text.rfind("-", 0, items[0].start) - _line_start(text, items[0].start)) + "- "
    matcher = SequenceMatcher(None, [item.scalar for item in items], [str(value) for value in values], autojunk=False)
    for change, first, stop, new_first, new_stop in reversed(matcher.get_opcodes()):
        if change == "equal":
            continue
        old, new = items[first:stop], written[new_first:new_stop]
        added = new[len(old) :]
        if stop == 0:
            separator = _newline(text) + dash if node.is_block else ", "
            text = text[: items[0].start] + "".join(item + separator for item in added) + text[items[0].start :]
        elif node.is_block:
            text = _inserted(text, items[stop - 1].end, [dash + item for item in added])
        else:
            end = items[stop - 1].end
            text = text[:end] + "".join(f", {item}" for item in added) + text[end:]
        for place, item in reversed(list(enumerate(old))):
            text = _replaced(text, item, new[place]) if place < len(new) else _without_item(text, item, node.is_block)
    return text


def _without_item(text: str, item: _Node, has_dash: bool) -> str:
    """A comment beside the item stays, and a line that is left empty goes."""
    start = text.rindex("-", 0, item.start) if has_dash else item.start
    after = text[item.end :] if has_dash else re.sub(r"\A((?:\s|#[^\n]*\n)*+),", r"\1", text[item.end :])
    text = text[:start] + after.lstrip(" ")
    line_start, line_end = _line_start(text, start), _line_end(text, start)
    is_empty = not text[line_start:line_end].strip()
    return text[: line_start - len(_newline(text))] + text[line_end:] if is_empty else text


def _block_lines(keys: Mapping[str, Any], indent: int) -> Iterator[str]:
    for name, value in keys.items():
        if isinstance(value, Mapping):
            yield f"{' ' * indent}{yaml_value(name)}:"
            yield from _block_lines(value, indent + _INDENT)
        else:
            yield f"{' ' * indent}{yaml_value(name)}: {yaml_value(value)}"


def _replaced(text: str, node: _Node, new: str) -> str:
    has_anchor = node.event.anchor and not node.anchored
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
