"""Print the benchmark tables. Each suite is a module here with a function `rows()`."""

import importlib
import platform
import sys

import jax

from benchmarks.timing import print_table

SUITES = ("hmm", "flow")


def main() -> None:
    print(f"Python {platform.python_version()}, JAX {jax.__version__} on {jax.default_backend()}")
    for name in sys.argv[1:] or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print_table(str(suite.__doc__).splitlines()[0], suite.rows())


main()
