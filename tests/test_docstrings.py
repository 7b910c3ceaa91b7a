"""Every public call and class has a real signature and a NumPy-style docstring, whose examples run."""

import doctest
import inspect
import re

import pytest

import graphs
import msgpass
import viz

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (msgpass, graphs, viz)
    for name in package.__all__
    if callable(getattr(package, name))
}
# Methods that the scheduler calls and users do not. They are documented once, on the class that a user extends.
PROTOCOLS = (msgpass.Unit, msgpass.Rule, msgpass.Port)


def sections(thing):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def methods(kind):
    found = inspect.getmembers(kind, inspect.isroutine) if inspect.isclass(kind) else []
    ours = ("msgpass", "graphs", "viz")
    return {
        name: one for name, one in found if name[0] != "_" and (getattr(one, "__module__", None) or "").startswith(ours)
    }


def check_signature(call, name, described):
    for parameter in inspect.signature(call).parameters.values():
        if parameter.name != "self":
            assert re.search(rf"^([*\w]+, )*\**{parameter.name}\b", described, re.MULTILINE), (name, parameter.name)
            assert "Any" not in str(parameter.annotation).split(" | "), (name, parameter.name)
            assert parameter.name not in ("options", "kwargs", "args"), name


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    thing = PUBLIC[name]
    found = sections(thing)
    assert ">>>" in found.get("Examples", "")
    if inspect.isfunction(thing):
        assert "Raises" in found
    elif issubclass(thing, BaseException):
        return
    check_signature(thing, name, found.get("Parameters", "") + found.get("Attributes", ""))

    is_protocol = inspect.isclass(thing) and issubclass(thing, PROTOCOLS)
    for method_name, call in (
        {name: thing} if inspect.isfunction(thing) else {} if is_protocol else methods(thing)
    ).items():
        returned = inspect.signature(call).return_annotation
        assert inspect.getdoc(call) and "Any" not in str(returned).split(" | "), method_name
        assert returned in (None, "None") or {"Returns", "Yields"} & set(sections(call)), method_name
        check_signature(call, method_name, sections(call).get("Parameters", ""))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(example)
    assert runner.tries and not runner.failures
