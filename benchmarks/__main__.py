"""Print the benchmark tables. Each suite is a module here with a function `rows()`, or a `main()` of its own."""

import importlib
import platform
import sys

import jax

from benchmarks.timing import print_table

# "scale" goes first: its processes inherit this one's peak memory.
SUITES = ("scale", "hmm", "records", "flow", "gain", "kalman", "network", "closed_loop", "stepping")


def main() -> None:
    print(f"Python {platform.python_version()}, JAX {jax.__version__} on {jax.default_backend()}")
    for name in sys.argv[1:] or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        title = str(suite.__doc__).splitlines()[0]
        if hasattr(suite, "rows"):
            print_table(title, suite.rows())
        else:
            print(f"\n{title}\n", flush=True)
            suite.main()


main()
