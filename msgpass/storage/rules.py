"""A rule as its name and the arguments that make it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgpass.engine.rule import Rule
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.rules.kalman import Kalman
from msgpass.storage.archive import StorageError
from msgpass.storage.identity import is_same, values_of

_BUILT_IN: dict[str, type[Rule]] = {"Flow": Flow, "Euler": Euler, "Kalman": Kalman}


def describe(rule: Rule) -> dict[str, Any]:
    name = type(rule).__name__
    if _BUILT_IN.get(name) is type(rule):
        return {"name": name, "arguments": rule.arguments()}
    return {"name": name, "values": {path: value for path, value in values_of(rule) if not callable(value)}}


def rebuild(saved: Mapping[str, Any], given: Rule | None) -> Rule:
    """A user's own kind of rule is code, so it has to be given again."""
    if "arguments" not in saved:
        if given is None:
            raise StorageError(f"It ran under your own rule {saved['name']}. Give that again, as rule=.")
        rule, expected = given, saved
    else:
        if (kind := _BUILT_IN.get(saved["name"])) is None:
            raise StorageError(f"It ran under the rule {saved['name']!r}, which this msgpass does not have.")
        rule = kind(**saved["arguments"])
        expected = describe(rule)
    if given is not None and not _is_same(expected, describe(given)):
        settings = ", ".join(f"{name}={value}" for name, value in saved.get("arguments", saved.get("values")).items())
        raise StorageError(f"It ran under {saved['name']}({settings}), and cannot go on under {given!r}.")
    return rule


def _is_same(then: Any, now: Any) -> bool:
    if isinstance(then, dict) and isinstance(now, dict):
        return then.keys() == now.keys() and all(_is_same(then[key], now[key]) for key in then)
    return is_same(then, now)
