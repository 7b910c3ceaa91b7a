"""A diagram as shapes: nodes, links, the bands behind them, the equation, the title and the legend."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from viz import layout, routing, styles
from viz.diagram import Diagram, Link, Node, Phrase
from viz.notation import as_text, printable
from viz.render import shapes
from viz.render.shapes import Mark, Shape, Text, bounds, formula, formula_width, moved, text, text_width
from viz.styles import LinkStyle, NodeStyle

_SYMBOL, _CAPTION, _LABEL, _NOTE, _TITLE, _EQUATION = 18.0, 8.5, 13.0, 10.5, 13.0, 19.0  # sizes of type
_LONGEST_CAPTION, _WIDEST_EQUATION = 80, 760.0  # in letters, and in points
_DOT, _ARROW = 3.8, 9.0


def panel(diagram: Diagram) -> list[Mark]:
    """Everything but the legend, which panels share."""
    radii = np.array([_radii(node) for node in diagram.nodes])
    powers = np.array([node.style.shape for node in diagram.nodes])
    outlines = routing.Outlines(layout.place(diagram, radii), radii, powers)
    index = {node.key: i for i, node in enumerate(diagram.nodes)}
    ends = [(index[link.source], index[link.target]) for link in diagram.links]
    curves = routing.route(outlines, ends, diagram.spacing)
    marks = [_link(link, curve) for link, curve in zip(diagram.links, curves)]
    marks += [_node(node, centre, size) for node, centre, size in zip(diagram.nodes, outlines.centres, radii)]
    marks += _labels(diagram, curves, outlines)
    marks = _bands(diagram, outlines, bounds(marks)) + marks
    (left, top), (right, bottom) = bounds(marks)
    if diagram.equation:
        marks += _equation(diagram.equation, np.array([(left + right) / 2, bottom + 28]))
    if diagram.title:
        corner = np.array([bounds(marks)[0, 0], top - 15])
        marks.append(Mark("title", [text(printable(diagram.title), corner, _TITLE, bold=True, left=True)]))
    return marks


def _radii(node: Node) -> tuple[float, float]:
    size = _SYMBOL if node.symbol else _NOTE
    caption = text_width(printable(node.caption, _LONGEST_CAPTION), _CAPTION if node.symbol else size)
    height = node.style.radius
    # The caption lies below the middle, where a round outline has narrowed.
    narrowing = (1 - ((19 if node.symbol else 6) / max(height, 23)) ** node.style.shape) ** (1 / node.style.shape)
    for_caption = (caption / 2 + (3 if node.symbol else 7)) / narrowing
    return max(height, formula_width(node.symbol, size) / 2 + 7, for_caption), height


def _outline(style: NodeStyle, centre: np.ndarray, radii: np.ndarray) -> Shape:
    shape = shapes.superellipse(centre, radii, style.shape, style.fill, "outline")
    return shape._replace(stroke=style.stroke, width=1.4, dash=style.dash)


def _node(node: Node, centre: np.ndarray, radii: np.ndarray) -> Mark:
    items: list[Shape | Text] = [_outline(node.style, centre, radii)]
    caption, ink = printable(node.caption, _LONGEST_CAPTION), node.style.ink
    if node.symbol:
        items.append(formula(node.symbol, centre - [0, 5 if caption else 0], _SYMBOL, ink))
    if caption:
        items.append(text(caption, centre + [0, 15 if node.symbol else 0], _CAPTION if node.symbol else _NOTE, ink))
    title = printable(node.key) + (f": {as_text(node.symbol)}" if node.symbol else "")
    return Mark("node", items, title, {"key": printable(node.key)})


def _stroke(style: LinkStyle, curve: np.ndarray) -> list[Shape]:
    """A curve that stops short of its end, and the arrowhead or dot that takes the rest."""
    length = {"arrow": _ARROW + style.width - 1.3, "dot": 2 * _DOT, "none": 0.0}[style.end]
    steps, tip = np.linspace(0, 1, 200), curve[-1]
    clear = steps[np.linalg.norm(routing.along(curve, steps) - tip, axis=1) >= 0.9 * length]
    line = routing.piece(curve, 0, clear[-1] if len(clear) > 1 else 0.5)
    codes = [shapes.MOVE, *[shapes.CUBIC] * 3]
    items = [Shape(line, codes, stroke=style.colour, width=style.width, dash=style.dash, role="line")]
    ahead = (tip - line[-1]) / max(np.linalg.norm(tip - line[-1]), 1e-9)
    if style.end == "dot":
        items.append(shapes.superellipse(tip - _DOT * ahead, np.full(2, _DOT), 2, style.colour, "dot"))
    elif style.end == "arrow":
        base, wing = tip - length * ahead, 0.42 * length * ahead[::-1] * [-1, 1]
        items.append(shapes.polygon(np.array([tip, base + wing, base - wing]), style.colour, role="arrow"))
    return items


def _link(link: Link, curve: np.ndarray) -> Mark:
    source, target = printable(link.source), printable(link.target)
    title = f"{source} → {target}" + (f": {link.style.meaning}" if link.style.meaning else "")
    return Mark("edge", _stroke(link.style, curve), title, {"source": source, "target": target, "sign": link.sign})


def _labels(diagram: Diagram, curves: Sequence[np.ndarray], outlines: routing.Outlines) -> list[Mark]:
    """Each label lies on its curve or beside it, where it covers least of the other labels, nodes and curves."""
    marks: list[Mark] = []
    steps = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74])
    centres, radii = outlines.centres, outlines.radii
    lines = routing.along(np.reshape(curves, (-1, 4, 2)))
    close, done = diagram.spacing < 2 * _LABEL - 4, set()
    for index, (link, curve) in enumerate(zip(diagram.links, curves)):
        # Close links that run both ways with one weight share a label.
        if not link.label or (close and (link.target, link.source, link.label) in done):
            continue
        done.add((link.source, link.target, link.label))
        half = np.array([formula_width(link.label, _LABEL) / 2 + 2, 0.58 * _LABEL])
        spots = routing.along(curve, steps)
        loops = link.source == link.target
        out = spots[0] - curve[[0, -1]].mean(axis=0) if loops else (curve[-1] - curve[0])[::-1] * [-1, 1]
        out = out / np.linalg.norm(out)
        out *= np.abs(out) @ (half + 1)
        spots = spots[:1] + out if loops else np.vstack([spots, spots + out, spots - out] if close else [spots])
        overlap = np.maximum(radii + 6 + half - np.abs(spots[:, None] - centres), 0).prod(axis=2).sum(axis=1)
        others = np.delete(lines, index, axis=0).reshape(-1, 2)
        others = others[(np.abs(others - spots[0]) < np.ptp(spots, axis=0) + half).all(axis=1)]
        crossed = (np.abs(spots[:, None] - others) < half + 4).all(axis=2).sum(axis=1)
        spot = spots[(overlap + 4 * crossed + np.arange(len(spots))).argmin()]
        centres, radii = np.vstack([centres, spot]), np.vstack([radii, half - 5])
        items = [shapes.superellipse(spot, half, 4, styles.PAPER), formula(link.label, spot, _LABEL, link.style.colour)]
        marks.append(Mark("label", items, as_text(link.label)))
    return marks


def _bands(diagram: Diagram, outlines: routing.Outlines, extent: np.ndarray) -> list[Mark]:
    """A shaded strip behind the nodes of each band, and a title beside each lane."""
    axis = int(diagram.upright)
    extent = extent + [[-12], [12]]
    spans: dict[str, list[float]] = defaultdict(list)
    lanes: dict[str, list[float]] = defaultdict(list)
    for node, centre, radii in zip(diagram.nodes, outlines.centres, outlines.radii):
        spans[node.band] += [centre[axis] - radii[axis], centre[axis] + radii[axis]]
        lanes[node.lane].append(centre[1 - axis])
    order = sorted(spans, key=lambda band: min(spans[band]))
    seams = [(max(spans[one]) + min(spans[other])) / 2 for one, other in zip(order, order[1:])]
    seams = [extent[0, axis], *seams, extent[1, axis]]

    def heading(title: str, on: int, place: float, inside: bool) -> Text:
        title, margin = printable(title, _LONGEST_CAPTION), 8 if inside else 4
        at = [place, extent[0, 1] - 7] if on == 0 else [extent[0, 0] - text_width(title, _NOTE) / 2 - margin, place]
        return text(title, np.array(at), _NOTE, styles.GREY)

    marks = []
    room = 20 if axis == 0 else max(text_width(printable(band, _LONGEST_CAPTION), _NOTE) for band in order) + 16
    for count, (band, start, end) in enumerate(zip(order, seams, seams[1:])):
        if band:
            corners = extent.copy()
            corners[:, axis] = start + 1.5, end - 1.5
            corners[0, 1 - axis] -= room
            strip = shapes.rectangle(corners, styles.BANDS[count % 2])
            marks.append(Mark("band", [strip, heading(band, axis, (start + end) / 2, True)]))
    return marks + [
        Mark("lane", [heading(lane, 1 - axis, (min(at) + max(at)) / 2, False)]) for lane, at in lanes.items() if lane
    ]


def _equation(terms: Sequence[Phrase], centre: np.ndarray) -> list[Mark]:
    """Terms side by side, each above the name of the unit that sends it."""
    marks, x, y = [], 0.0, 0.0
    for term in terms:
        caption = printable(term.caption, _LONGEST_CAPTION)
        width = max(formula_width(term.tex, _EQUATION), text_width(caption, _CAPTION)) + 7
        if x + width > _WIDEST_EQUATION:
            x, y = 30.0, y + 46
        at = np.array([x + width / 2, y])
        items: list[Shape | Text] = [formula(term.tex, at, _EQUATION, term.colour)]
        items += [text(caption, at + [0, 21], _CAPTION, term.colour)] if caption else []
        marks.append(Mark("term", items, as_text(term.tex), {} if term.edge is None else {"edge": term.edge}))
        x += width
    return moved(marks, centre - [bounds(marks)[:, 0].mean(), 0])


def legend(diagrams: Sequence[Diagram], width: float) -> list[Mark]:
    """One entry for each style in use, in rows no wider than the picture."""
    used: dict[str, NodeStyle | LinkStyle] = {node.style.meaning: node.style for d in diagrams for node in d.nodes}
    colours = defaultdict(set)
    links = [link for diagram in diagrams for link in diagram.links]
    for link in sorted(links, key=lambda link: (link.style.dash, link.style.end)):
        used[link.style.meaning] = link.style
        colours[link.style.meaning].add(link.style.colour)
    marks, x, y = [], 0.0, 0.0
    for meaning, style in used.items():
        if not meaning:
            continue
        sample = 16 if isinstance(style, NodeStyle) else 30
        length = sample + 6 + text_width(meaning, _NOTE)
        if x and x + length > width:
            x, y = 0.0, y + 22
        if isinstance(style, NodeStyle):
            items = [_outline(style, np.array([x + 8, y]), np.full(2, 7.5))]
        else:
            style = style._replace(colour=styles.INK) if len(colours[meaning]) > 1 else style
            items = _stroke(style._replace(width=min(style.width, 2)), np.linspace([x, y], [x + sample, y], 4))
        marks.append(Mark("legend", [*items, text(meaning, np.array([x + sample + 6, y]), _NOTE, left=True)]))
        x += length + 18
    return marks
