"""Start-up and growth with size, each in a new process."""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def small(_: int) -> tuple[Any, list[str]]:
    import numpy as np

    import graphs

    level = graphs.Level(f=lambda x, v: np.array([x[1], v[0] - np.sin(x[0])]), g=lambda x: x[:1], x=[0.0, 0.0], v=[0.0])
    return graphs.hierarchy([level]), ["y"]


def stack(levels: int) -> tuple[Any, list[str]]:
    import numpy as np

    import graphs

    level = graphs.Level(f=lambda x, v: np.tanh(v) - x, g=lambda x: x, x=[0.0], v=[0.0], log_precision_g=2.0)
    return graphs.hierarchy([level] * levels), ["y"]


def sheet(columns: int) -> tuple[Any, list[str]]:
    """A square of columns, each inhibited by two neighbours."""
    import numpy as np

    import msgpass as mp

    column = mp.Circuit(orders=2)
    column.add("y", mp.Observation())
    column.add("x", mp.Hidden([0.0]))
    column.add("v", mp.Cause([0.0]))
    column.add("e_y", mp.Error("y", "x", log_precision=2.0))
    column.add("e_x", mp.Error("x", lambda x, v: np.tanh(v) - x, motion=True))
    column.add("e_v", mp.Error("v", 0.0))
    circuit, side = mp.Circuit(orders=2), round(columns**0.5)
    for index in range(columns):
        circuit.include(str(index), column)
        for neighbour in (index - 1, index - side):
            if neighbour >= 0:
                circuit.connect(f"{neighbour}.v", f"{index}.v", sign=-1, weight=0.1)
    return circuit, [f"{index}.y" for index in range(columns)]


def measure(build: str, size: int) -> dict[str, float]:
    began = time.perf_counter()
    import jax  # noqa: F401

    imported = time.perf_counter()
    import numpy as np

    import msgpass as mp

    circuit, sensors = globals()[build](size)
    y, kept = np.sin(np.arange(210) / 5), [next(name for name, unit in circuit.units.items() if unit.role == "belief")]
    mp.run(circuit, dict.fromkeys(sensors, y[:1]), record=kept)
    first = time.perf_counter()
    seconds = []
    for samples in (10, 210):
        start = time.perf_counter()
        mp.run(circuit, dict.fromkeys(sensors, y[:samples]), record=kept)
        seconds.append(time.perf_counter() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    each = (seconds[1] - seconds[0]) / 200
    return {
        "edges": len(circuit.edges()),
        "jax": imported - began,
        "first": first - imported,
        "each": each,
        "MB": megabytes,
    }


def command(rows: int) -> float:
    """Seconds for `msgpass run`, from a table of text to another with means and standard deviations."""
    with tempfile.TemporaryDirectory() as folder:
        model, table, out = (Path(folder, name) for name in ("model.py", "data.csv", "beliefs.csv"))
        model.write_text("from benchmarks.scale import small\n\ncircuit = small(1)[0]\n")
        table.write_text("y\n" + "".join(f"{math.sin(row / 5)}\n" for row in range(rows)))
        seconds = _seconds("-m", "msgpass", "run", str(model), str(table), "--out", str(out))
        assert len(out.read_text().splitlines()) == 1 + rows
    return seconds


def _seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    print("| Circuit | Edges | First result, s | Times `import jax` | Each sample, ms | Peak MB |\n" + "|---" * 6 + "|")
    for build, sizes in (("small", [1]), ("stack", [3, 10, 30, 100]), ("sheet", [100, 1000, 10_000])):
        for size in sizes:
            arguments = [sys.executable, "-m", "benchmarks.scale", build, str(size)]
            found = json.loads(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout)
            print(
                f"| {build} of {size:,} | {found['edges']:,} | {found['first']:.2f} "
                f"| {found['first'] / found['jax']:.1f} | {1e3 * found['each']:.3g} | {found['MB']:.0f} |",
                flush=True,
            )
    importing = _seconds("-c", "import jax")
    for rows in (100, 100_000):
        seconds = command(rows) - importing
        print(f"| the command, on {rows:,} rows | | {seconds:.2f} | {seconds / importing:.1f} | | |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2])))) if sys.argv[1:] else main()
