"""A rule as its name and the arguments that make it."""

from msgpass.engine.rule import Rule
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.rules.kalman import Kalman
from msgpass.storage.archive import Saved, StorageError
from msgpass.storage.identity import is_same, values_of

_BUILT_IN: dict[str, type[Rule]] = {"Flow": Flow, "Euler": Euler, "Kalman": Kalman}


def describe(rule: Rule) -> Saved:
    name = type(rule).__name__
    if _BUILT_IN.get(name) is type(rule):
        return {"name": name, "arguments": rule.arguments()}
    return {"name": name, "values": {path: value for path, value in values_of(rule) if not callable(value)}}


def rebuild(saved: Saved, given: Rule | None) -> Rule:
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
    if given is not None and not is_same(expected, describe(given)):
        values = saved["arguments" if "arguments" in saved else "values"]
        settings = ", ".join(f"{name}={value}" for name, value in values.items())
        raise StorageError(f"It ran under {saved['name']}({settings}), and cannot go on under {given!r}.")
    return rule
