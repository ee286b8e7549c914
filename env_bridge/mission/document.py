"""Parses mission XML into a tree without comments or namespaces, from any encoding."""

import re
from copy import deepcopy

from lxml import etree

from env_bridge.mission.limits import MAX_NESTING
from env_bridge.utils.errors import InputError, format_location

Element = etree._Element

NAMESPACE = "http://ProjectMalmo.microsoft.com"
XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_NESTING_ERROR = f"elements nest more than {MAX_NESTING} deep"


def parse_xml(content: str | bytes, source: str) -> Element:
    """Parse without normalizing. Bytes are decoded by their XML declaration, which a str ignores."""
    parser = etree.XMLParser(
        encoding="utf-8" if isinstance(content, str) else None, resolve_entities=False, no_network=True
    )
    data = content.encode() if isinstance(content, str) else content
    # XML copied from a Python string often has whitespace before its declaration, which Malmo accepts.
    data = re.sub(rb"\A(?:\xef\xbb\xbf)?(\s+)(<\?xml[^>]*>)", rb"\2\1", data)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        reason = _NESTING_ERROR if error.msg.startswith("Excessive depth") else f"malformed XML: {error.msg}"
        raise InputError(format_location(source, error.lineno, reason)) from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise InputError(f"{source}: remove the <!DOCTYPE>; Cairn does not expand entities")
    for element in root.iterfind("/".join("*" * MAX_NESTING)):
        raise InputError(format_location(source, get_line_number(element), _NESTING_ERROR))
    return root


def normalize_tree(root: Element) -> None:
    """Remove comments, namespaces and whitespace in place. Line numbers are kept."""
    etree.strip_tags(root, etree.Comment, etree.ProcessingInstruction)
    for element in root.iter():
        element.tag = etree.QName(element).localname
        attributes = get_attributes(element)
        if element.tag == "DrawObjectType":
            element.tag = attributes.get(f"{XSI}type", element.tag).rpartition(":")[2] or element.tag
        element.attrib.clear()
        for name, value in sorted(attributes.items()):
            if not name.startswith(XSI):
                element.set(etree.QName(name).localname, value.strip())
        element.text = (element.text or "").strip() or None
        element.tail = None
    etree.cleanup_namespaces(root)


def serialize_with_namespace(root: Element) -> str:
    """Serialize a normalized tree with Malmo's namespace."""
    mission = etree.Element("Mission", get_attributes(root), xmlns=NAMESPACE)
    mission.extend(deepcopy(child) for child in root)
    return etree.tostring(mission, encoding="unicode")


def get_attributes(element: Element) -> dict[str, str]:
    return dict(element.items())  # type: ignore[arg-type]


def get_line_number(element: Element) -> int | None:
    """None for an element that Cairn added."""
    return element.sourceline  # type: ignore[return-value]


def read_number(element: Element, attribute: str, default: float = 0.0) -> float:
    return float(element.get(attribute, default))


def read_point(element: Element, suffix: str = "") -> tuple[float, float, float]:
    return (
        read_number(element, f"x{suffix}"),
        read_number(element, f"y{suffix}"),
        read_number(element, f"z{suffix}"),
    )


def read_types(element: Element) -> tuple[str, ...]:
    return tuple(element.get("type", "").split())
