"""Parses and builds XML elements in Malmo's namespace."""

from lxml import etree

from env_bridge.mission.document import NAMESPACE


def qualify_path(path: str) -> str:
    """`path` with Malmo's namespace on each tag."""
    return "/".join(f"{{{NAMESPACE}}}{tag}" for tag in path.split("/"))


def parse_xml(text: str | bytes | bytearray) -> etree._Element:
    """Raises ValueError if `text` is not well formed. An encoding declaration applies to bytes only."""
    encoding = "utf-8" if isinstance(text, str) else None
    parser = etree.XMLParser(
        encoding=encoding, resolve_entities=False, remove_comments=True, remove_blank_text=True
    )
    try:
        return etree.fromstring(text.encode() if isinstance(text, str) else bytes(text), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"malformed XML: {error}") from error


def create_root(tag: str, **attributes: str) -> etree._Element:
    return etree.Element(qualify_path(tag), attributes, nsmap={None: NAMESPACE})  # type: ignore[dict-item]


def add_child(
    parent: etree._Element, tag: str, text: object = None, /, **attributes: object
) -> etree._Element:
    child = etree.SubElement(
        parent, qualify_path(tag), {key: str(value) for key, value in attributes.items()}
    )
    child.text = None if text is None else str(text)
    return child
