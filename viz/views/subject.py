"""The circuit that a view draws, with the units that are selected and those that are folded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import msgpass as mp
from msgpass.core.errors import unknown_name
from viz import styles
from viz.anatomy import level_title, part_of
from viz.diagram import Diagram, Link, Node
from viz.notation import Notation

MOST_NODES, MOST_LINKS = 600, 4000
Pieces = int | str | Iterable[int | str] | None  # of a circuit: level numbers, names of parts and names of units


class Subject(Notation):
    """What a view draws. `select` and `fold` each take level numbers, names of parts and names of units.

    `fold` may also be "levels" or "parts", for all of them.
    """

    def __init__(self, circuit: mp.Circuit, select: Pieces = None, fold: Pieces = None) -> None:
        super().__init__(circuit)
        self._parts: dict[str, list[str]] = defaultdict(list)
        for name in self.units:
            for end in (i for i, letter in enumerate(name) if letter == "." and i):
                self._parts[name[:end]].append(name)
        chosen = set(self.units) if select is None else {n for one in several(select) for n in self.members(one)}
        self.shown = {name: unit for name, unit in self.units.items() if name in chosen}
        if not self.shown:
            raise mp.InputError("select is empty. Give level numbers, names of parts or names of units.")
        if fold is True or fold == "levels":
            fold = sorted(set(self.levels.values()))
        elif fold == "parts":
            fold = [part for part in self._parts if "." not in part]
        folded = [] if fold is None or fold is False else several(fold)
        titles = ((one, level_title(int(one)) if isinstance(one, Integral) else one) for one in folded)
        self.folds = {name: self.spare_key(title) for one, title in titles for name in self.members(one)}

    def members(self, one: object) -> list[str]:
        if isinstance(one, Integral):
            if members := [name for name, level in self.levels.items() if level == one]:
                return members
            raise unknown_name("level", one, sorted(set(self.levels.values())))
        if not isinstance(one, str) or (one not in self._parts and one not in self.units):
            raise unknown_name("part or unit", one, [*self._parts, *self.units])
        return self._parts.get(one, [one])

    def spare_key(self, key: str) -> str:
        """A key for a node that is no unit."""
        while key in self.units:
            key += " "
        return key

    def node(self, name: str, **changes: Any) -> Node:
        """A unit as the circuit views draw it."""
        style, band = styles.of_unit(self.units[name]), level_title(self.levels[name])
        node = Node(name, style, self.symbol(name), name, self.columns[name], units=(name,), band=band)
        return node._replace(**changes)

    def in_order(self) -> list[str]:
        """The units shown, from the world inward, with an error of motion between the states that it joins."""
        moved = {factor.child for factor in self.factors.values() if factor.temporal}
        return sorted(self.shown, key=lambda n: (self.columns[n], part_of(n), n not in moved, n not in self.factors))

    def shown_edges(self) -> Iterator[tuple[int, mp.Edge]]:
        return ((i, e) for i, e in enumerate(self.edges) if e.source in self.shown and e.target in self.shown)

    def finished(self, diagram: Diagram) -> Diagram:
        """With links to nodes that are not there left out, and each folded group as one node."""
        groups: dict[str, list[Node]] = defaultdict(list)
        for node in diagram.nodes:
            groups[self.folds.get(node.units[0], node.key) if node.units else node.key].append(node)
        keys = {node.key: key for key, members in groups.items() for node in members}
        if not keys:
            raise mp.InputError("This view has nothing to show of the units selected.")
        nodes = [members[0] if members[0].key == key else _folded(key, members) for key, members in groups.items()]
        links: dict[object, list[Link]] = defaultdict(list)
        for index, link in enumerate(diagram.links):
            source, target = keys.get(link.source), keys.get(link.target)
            if (source, target) == (link.source, link.target):
                links[index].append(link)
            elif source and target and source != target:
                links[source, target, link.style].append(link._replace(source=source, target=target, label=""))
        refuse_large(len(nodes), len(links))
        merged = [same[0]._replace(edges=tuple(i for link in same for i in link.edges)) for same in links.values()]
        return replace(diagram, nodes=nodes, links=merged)


def refuse_large(nodes: int, links: int = 0) -> None:
    if nodes > MOST_NODES or links > MOST_LINKS:
        size = f"{nodes} nodes" if nodes > MOST_NODES else f"{links} links"
        raise mp.InputError(
            f"This view would have {size}, past the limit of {MOST_NODES} nodes and {MOST_LINKS} links. "
            'Fold it, with fold="levels", fold="parts" or a list of those to fold, or draw a piece of it, with '
            "select=[...] of level numbers, parts or units."
        )


def several(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _folded(key: str, members: list[Node]) -> Node:
    units = tuple(dict.fromkeys(name for node in members for name in node.units))
    bands = [node for node in members if node.style != styles.SENSE] or members
    middle = sorted(bands, key=lambda node: node.column)[len(bands) // 2]
    count = f"{len(units)} unit" + "s" * (len(units) > 1)
    return middle._replace(key=key, style=styles.FOLDED, symbol="", caption=f"{key.strip()}: {count}", units=units)
