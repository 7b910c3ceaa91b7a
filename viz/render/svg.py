"""Shapes as SVG, with a group and a title for each node and edge."""

import hashlib
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from viz.render import shapes
from viz.render.shapes import Mark, Shape, Text
from viz.styles import PAPER

_COMMANDS = {shapes.MOVE: ("M", 1), shapes.LINE: ("L", 1), shapes.QUADRATIC: ("Q", 2), shapes.CUBIC: ("C", 3)}


def to_svg(marks: Sequence[Mark], size: np.ndarray) -> str:
    width, height = (f"{side:.0f}" for side in size)
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}", role="img")
    root.attrib |= {"width": width, "height": height, "text-anchor": "middle", "style": "max-width:100%;height:auto"}
    root.set("font-family", f"{shapes.FONT}, Verdana, sans-serif")
    SubElement(root, "rect", width=width, height=height, fill=PAPER)
    root.set("xmlns:xlink", "http://www.w3.org/1999/xlink")
    formulas: dict[str, Element] = {}
    definitions = SubElement(root, "defs")
    for mark in marks:
        group = SubElement(root, "g", {"class": mark.role} | {f"data-{k}": str(v) for k, v in mark.data.items()})
        group.tail = "\n"
        if mark.title:
            SubElement(group, "title").text = mark.title
        for item in mark.items:
            if isinstance(item, Text):
                group.append(_text(item))
            else:
                group.append(_formula(item, formulas) if item.role == "formula" else _path(item))
    definitions.extend(formulas.values())
    return tostring(root, encoding="unicode")


def _text(item: Text) -> Element:
    x, y = item.anchor
    element = Element("text", {"x": f"{x:.1f}", "y": f"{y:.1f}", "font-size": f"{item.size:g}", "fill": item.colour})
    if item.bold:
        element.set("font-weight", "bold")
    element.text = item.text
    return element


def _formula(item: Shape, formulas: dict[str, Element]) -> Element:
    """Each outline is defined once. Its id comes from its content, so pictures that share a page cannot clash."""
    x, y = item.points[0]
    outline = _path(item._replace(points=np.round(item.points - (x, y), 6))).attrib["d"]
    name = "f" + hashlib.sha256(outline.encode()).hexdigest()[:10]
    formulas.setdefault(name, Element("path", id=name, d=outline))
    return Element("use", {"xlink:href": f"#{name}", "x": f"{x:.1f}", "y": f"{y:.1f}", "fill": item.fill})


def _path(item: Shape) -> Element:
    # Whole tenths of a point, each counted from the point before, keep the file small.
    points, steps, index, last = np.rint(item.points * 10).astype(int), [], 0, np.zeros(2, int)
    start = last
    while index < len(points):
        if item.codes[index] == shapes.CLOSE:
            steps.append("z")
            index, last = index + 1, start
            continue
        letter, count = _COMMANDS[item.codes[index]]
        offsets = (points[index : index + count] - last).ravel().tolist()
        steps.append(letter.lower() + " ".join(f"{tenths / 10:g}" for tenths in offsets))
        index, last = index + count, points[index + count - 1]
        start = last if letter == "M" else start
    element = Element("path", d="".join(steps).replace(" -", "-"), fill=item.fill)
    if item.stroke != "none":
        element.attrib |= {"stroke": item.stroke, "stroke-width": f"{item.width:.3g}"}
    if item.dash:
        element.set("stroke-dasharray", " ".join(f"{length:g}" for length in item.dash))
    if item.role:
        element.set("class", item.role)
    return element
