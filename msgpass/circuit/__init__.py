"""A circuit: the graph of units and edges, and the edits that make changed copies of it."""

from msgpass.circuit.circuit import Circuit

__all__ = ["Circuit"]
