"""A circuit as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgpass.checks import brief

if TYPE_CHECKING:
    from msgpass.circuit import Circuit


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)


def summarize_circuit(circuit: Circuit) -> str:
    paces = circuit.paces
    units = [["unit", "kind", "values"]]
    for name, unit in circuit.units.items():
        values = [f"{key}={brief(value)}" for key, value in unit.settings().items()]
        units.append([name, unit.kind, ", ".join(values + ([f"updates {paces[name]}"] if name in paces else []))])
    edges = [["from", "sign", "to", "weight", "ports"]] + [
        [e.source, "+" if e.sign > 0 else "-", e.target, brief(e.weight), f"{e.source_port} > {e.target_port}"]
        for e in circuit.edges()
    ]
    return f"Circuit of {len(units) - 1} units and {len(edges) - 1} edges\n\n{table(units)}\n\n{table(edges)}"
