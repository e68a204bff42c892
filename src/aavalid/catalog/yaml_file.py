"""One YAML file as plain values, with the line of every key."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aavalid.catalog.faults import Fault, Key
from aavalid.catalog.secrets import shown_key

MAX_VALUES = 200_000
MAX_DEPTH = 20


class _TooLargeError(Exception):
    """Aliases can make a few lines stand for endless values."""


@dataclass
class YamlFile:
    """Scalars stay text until a key's type is known, so YAML can't turn 50:50, 007 or `no` into something else."""

    path: Path
    keys: dict[str, Any] = field(default_factory=dict)
    is_readable: bool = False
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    named_paths: list[Path] = field(default_factory=list)
    """The SQL files and the imports' files that it names."""
    _lines: dict[Key, int] = field(default_factory=dict)
    _values_read: int = 0

    def line(self, key: Key) -> int:
        """A key's line, or for one that is not written, the line of the section that lacks it."""
        return self._lines.get(key) or (self.line(key[:-1]) if key else 1)

    def refuse(self, key: Key, problem: str, line: int | None = None) -> None:
        entry = (line or self.line(key), Fault(shown_key(key), problem))
        if entry not in self.faults:
            self.faults.append(entry)

    def refuse_all(self, section: Key, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.refuse((*section, *fault.key), fault.problem)

    def section(self, name: str) -> dict[str, Any]:
        section = self.keys.get(name) or {}
        if isinstance(section, dict):
            return section
        self.refuse((name,), "should hold indented `name: value` lines, not a list or a single value")
        return {}

    def read(self, draft: bytes | None = None) -> None:
        try:
            content = self.path.read_bytes() if draft is None else draft
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", YAMLWarning)  # A warning quotes its lines, which may hold a password.
                root = YAML(typ="safe", pure=True).compose(content)
            if isinstance(root, MappingNode):
                self.keys, self.is_readable = self._value(root, ()), True
            else:
                self.refuse((), "the file should hold keys, such as `sources:` and `metrics:`")
        except OSError as error:
            self.refuse((), f"can't be read: {error.strerror}")
        except MarkedYAMLError as error:
            # The error's own words quote part of the line, which may hold a password.
            line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
            self.refuse((), f"not valid YAML at column {column}; {_syntax_hint(content, line)}", line)
        except YAMLError:
            self.refuse((), "not UTF-8 text; save it as UTF-8")
        except (_TooLargeError, RecursionError):
            self.refuse((), f"holds over {MAX_VALUES:,} values or {MAX_DEPTH} levels; does an alias refer to itself?")

    def _value(self, node: Node, key: Key) -> Any:
        self._values_read += 1
        if self._values_read > MAX_VALUES or len(key) > MAX_DEPTH:
            raise _TooLargeError
        if isinstance(node, MappingNode):
            return self._mapping(node, key)
        if isinstance(node, SequenceNode):
            self._lines |= {(*key, position): item.start_mark.line + 1 for position, item in enumerate(node.value)}
            return [self._value(item, (*key, position)) for position, item in enumerate(node.value)]
        if str(node.tag).endswith(":null"):
            return None
        is_power_of_ten = str(node.tag).endswith(":float") and re.fullmatch(r"[\d.]+[eE]\+?\d+", node.value)
        return float(node.value) if is_power_of_ten else node.value

    def _mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name_node, ScalarNode):
                self.refuse(key, "a name should be plain text; put it in quotes", line)
            elif node.flow_style and _lacks_value(name_node, value_node):
                # The name is not repeated, since in {password:secret} it holds the value.
                self.refuse(
                    key, "an entry is not `name: value`; put a space after the colon, and quote the value", line
                )
            elif name == "<<":
                for other in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                    if isinstance(keys := self._value(other, (*key, name)), dict):
                        merged = keys | merged
                    else:
                        self.refuse(key, "<< should name an anchor that holds keys, as in `<<: *name`", line)
            elif name in own:
                self.refuse((*key, name), f"repeats line {self.line((*key, name))}; rename or remove one", line)
            else:
                self._lines[(*key, name)] = line
                own[name] = self._value(value_node, (*key, name))
        return merged | own


def _lacks_value(name: ScalarNode, value: Node) -> bool:
    """Inside braces, YAML takes `a:b`, or the text after a stray comma, as a name with an empty value."""
    is_empty = value.value == "" and str(value.tag).endswith(":null")
    return is_empty and (value.start_mark.index == name.end_mark.index or not re.fullmatch(r"[\w.-]+", name.value))


def _syntax_hint(content: bytes, line: int) -> str:
    text = b"".join(content.splitlines()[line - 1 : line])
    if "\N{NO-BREAK SPACE}".encode() in b"".join(content.splitlines()[max(0, line - 2) : line]):
        return "replace the no-break space, here or on the line before, with a plain one"
    if b"\t" in text:
        return "indent with spaces, not tabs"
    if b"${" in text:
        return 'inside [...] or {...}, put a variable in quotes: "${NAME}"'
    if re.search(rb":\s+[*&!@%`]", text):
        return "put a value that starts with one of * & ! @ % ` in quotes; an alias needs an anchor above it"
    return "check the indentation, brackets and quotes here and on the line before"
