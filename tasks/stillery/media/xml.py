"""The one way that XML from users' files is parsed."""

import io
from collections.abc import Iterator

from lxml import etree

from stillery.errors import BadFileError

MAX_DEPTH = 100
# Listing attributes takes quadratic time. Photo editors write a few hundred on one element.
MAX_ATTRIBUTES = 2000


def walk(data: bytes) -> Iterator[tuple[str, str, etree._Element]]:
    """Stream ("start" or "end", lower-case tag without namespace, element)."""
    events = etree.iterparse(
        io.BytesIO(data.lstrip(b" \t\r\n")),
        events=("start", "end"),
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
    )
    depth = 0
    try:
        for event, element in events:
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise BadFileError(f"XML is nested more than {MAX_DEPTH} levels deep")
            if event == "start" and len(element.attrib) > MAX_ATTRIBUTES:
                raise BadFileError(f"an XML element has more than {MAX_ATTRIBUTES:,} attributes")
            yield event, local_name(element.tag), element
    except etree.XMLSyntaxError as error:
        raise BadFileError(f"not well-formed XML: {error.msg}") from error


def children(element: etree._Element) -> list[etree._Element]:
    """Without the entities, which are left unresolved and are no elements."""
    return list(element.iterchildren(etree.Element))


def local_name(name: object) -> str:
    return str(name).rpartition("}")[2].lower()
