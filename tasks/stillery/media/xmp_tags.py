"""Keywords, titles, descriptions, people and ratings, as the photo managers write them in XMP."""

from collections.abc import Iterator

from lxml import etree

from stillery.media.tags import Field, Tag, keywords
from stillery.media.xml import children, local_name

type _Value = etree._Element | str

_PLAIN: dict[str, Field] = {
    "subject": "keyword",
    **dict.fromkeys(("title", "headline", "caption"), "title"),
    **dict.fromkeys(("description", "imagedescription", "notes"), "description"),
    "personinimage": "person",
}
# What parts the levels of a hierarchical keyword, or the keywords of one text.
_SEPARATORS = {
    **dict.fromkeys(("hierarchicalsubject", "catalogsets"), "|"),
    **dict.fromkeys(("tagslist", "lastkeywordxmp"), "/"),
    "keywords": "|;,",
}
# Photo managers keep their own state in keywords.
_INTERNAL = ("darktable|", "_Digikam_Internal_Tags_")
_REGIONS = ("regions", "regioninfo", "personinimagewdetails")
_NAMES = ("name", "persondisplayname", "personname")
_KINDS: dict[str, Field] = {"face": "person", "pet": "keyword"}


def read_tags(root: etree._Element) -> Iterator[Tag]:
    """Only the file's own properties count. Deeper ones are of presets, or of its ingredients."""
    percents: list[Tag] = []
    for graph in root.iter("{*}RDF"):
        for whole_name, value in (one for part in children(graph) for one in _properties(part)):
            name = local_name(whole_name)
            if name in _PLAIN or name in _SEPARATORS:
                for text in _texts(value):
                    if text.strip().startswith(_INTERNAL):
                        continue
                    if name in _PLAIN:
                        yield _PLAIN[name], text
                    else:
                        yield from keywords(text, _SEPARATORS[name])
            elif name == "rating" and "microsoft" in whole_name:
                percents += [("percent", text) for text in _texts(value)]
            elif name == "rating":
                yield from (("rating", text) for text in _texts(value))
            elif name in _REGIONS and not isinstance(value, str):
                yield from _named_regions(value)
    yield from percents


def _properties(element: etree._Element) -> Iterator[tuple[str, _Value]]:
    """A property may be written as an attribute or as an element."""
    yield from ((str(name), str(value)) for name, value in element.attrib.items())
    yield from ((str(child.tag), child) for child in children(element))


def _texts(value: _Value) -> list[str]:
    """A simple value, or those of a list or of each language."""
    if isinstance(value, str):
        return [value]
    return [one.text or "" for one in value.iter(etree.Element) if not children(one)]


def _named_regions(regions: etree._Element) -> Iterator[Tag]:
    for element in regions.iter(etree.Element):
        own = {local_name(name): value for name, value in _properties(element)}
        # A region may also be a point of focus or a bar code.
        if field := _KINDS.get("".join(_texts(own.get("type", ""))).strip().lower() or "face"):
            yield from ((field, text) for name in _NAMES for text in _texts(own.get(name, "")))
