"""Diagrams as DOT, for users to restyle and lay out with Graphviz."""

import html
from collections import defaultdict
from collections.abc import Sequence

from viz import styles
from viz.diagram import Diagram
from viz.notation import as_text, printable

_ENDS = {"arrow": "normal", "dot": "dot", "none": "none"}


def to_dot(diagrams: Sequence[Diagram]) -> str:
    """Nodes are named after their units; with several panels, each name starts with the panel's number."""
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, strict=False, name="circuit", newrank="true")
    graph.graph_attr.update(rankdir="BT" if diagrams[0].upright else "LR", fontname="Helvetica")
    graph.node_attr.update(fontname="Helvetica")
    captions = []
    for number, diagram in enumerate(diagrams):
        prefix = f"{number}/" if len(diagrams) > 1 else ""
        names = {node.key: prefix + printable(node.key.replace("\\", "\\\\")) for node in diagram.nodes}
        columns = defaultdict(list)
        for node in diagram.nodes:
            style = node.style
            shape = "box" if style.shape > 3 else "diamond" if style.shape < styles.ROUND else "ellipse"
            look = {"shape": shape, "style": "filled,dashed" if style.dash else "filled", "fontcolor": style.ink}
            label = _label([as_text(node.symbol), node.caption])
            graph.add_node(names[node.key], label=label, fillcolor=style.fill, color=style.stroke, **look)
            columns[node.column].append(names[node.key])
        for members in columns.values():
            graph.add_subgraph(members, rank="same")
        column = {node.key: node.column for node in diagram.nodes}
        for link in diagram.links:
            look = {"arrowhead": _ENDS[link.style.end], "color": link.style.colour}
            look |= {"constraint": "false"} if column[link.source] >= column[link.target] else {}
            look |= {"style": "dashed"} if link.style.dash else {}
            look |= {"label": _label([as_text(link.label)])} if link.label else {}
            graph.add_edge(names[link.source], names[link.target], **look)
        captions += [diagram.title, " ".join(as_text(term.tex) for term in diagram.equation)]
    ends = {link.style.meaning: link.style.end for d in diagrams for link in d.links if link.style.meaning}
    captions.append("; ".join(f"{end}: {meaning}" for meaning, end in ends.items()))
    graph.graph_attr["label"] = _label(captions)
    return str(graph.string())


def _label(lines: Sequence[str]) -> str:
    """An HTML-like label, in which nothing of a user's text is markup or a Graphviz escape."""
    escaped = [html.escape(printable(line)).replace("\\", "\\\\") for line in lines if line]
    return f"<{'<br/>'.join(escaped)}>" if escaped else ""
