"""Private and version-bound interfaces of JAX are used in `msgpass/xla` alone."""

import ast
import re
from pathlib import Path

import pytest

import msgpass

ROOT = Path(msgpass.__file__).parents[1]
UNSTABLE = re.compile(r"jaxlib\b|jax\.((core|extend|experimental|interpreters|lib|version)\b|(\w+\.)*_(?!_file__))")


def unstable_names(source):
    """Dotted names that are imported or read, under whatever alias."""
    nodes, imported, aliases = list(ast.walk(ast.parse(source))), [], {}
    for node in nodes:
        for name in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            imported.append(f"{node.module}.{name.name}" if isinstance(node, ast.ImportFrom) else name.name)
            aliases[name.asname or name.name] = imported[-1]
    read = (ast.unparse(node).partition(".") for node in nodes if isinstance(node, ast.Attribute))
    names = [*imported, *(f"{aliases.get(first, first)}.{rest}" for first, _, rest in read)]
    return sorted({name for name in names if UNSTABLE.match(name)})


def test_no_other_module_uses_one():
    files = [path for package in ("msgpass", "graphs", "viz") for path in (ROOT / package).rglob("*.py")]
    users = {path: names for path in files if (names := unstable_names(path.read_text(encoding="utf-8")))}
    assert {path: names for path, names in users.items() if path.parent != ROOT / "msgpass" / "xla"} == {}
    assert users


@pytest.mark.parametrize(
    "source",
    [
        "from jax._src import api",
        "import jax.interpreters.ad",
        "from jax import core",
        "from jax.extend.core import Jaxpr",
        "import jax\njax.experimental.io_callback",
        "import jax as j\nj.__version_info__",
        "def f():\n    from jaxlib import xla_client",
    ],
)
def test_each_way_of_using_one_is_found(source):
    assert unstable_names(source)
