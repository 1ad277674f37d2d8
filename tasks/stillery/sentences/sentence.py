"""A sentence that is being read, and what the words around a phrase say about it."""

import gzip
import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

# These stand in for what has been understood, and for what is to stay as words.
TAKEN, KEPT = "\0", "\1"
PICTURES = r"(?:photo(?:graph)?|picture|pic|image|frame|shot|snap|video|clip|moment)s?|footage"
DASH = "[-\N{EN DASH}\N{EM DASH}]"
WORD = r"[^\W_]+"

_QUOTED = re.compile(r'["“„][^"“”„]*["“”]')
# Names of things that hold a word for a time.
_IDIOMS = re.compile(
    r"\b(?:(?:a|the|protest|pride|peace|wedding|climate|\w+'s) march(?! \d\d?(?:st|nd|rd|th)?\b)"
    r"|(?:good|black|ash|palm|easter|cyber|pancake|shrove|maundy|sheffield) [a-z]{3,6}day"
    r"|sunday (?:roast|best|school|league|paper)s?|saturday night (?:fever|live)"
    r"|morning glor(?:y|ies)|night (?:club|market|sky|light|stand|gown|bus|train)s?"
    r"|evening (?:dress|gown|primrose)\w*|afternoon tea)\b",
    re.IGNORECASE,
)
# A phrase is complete if one of these follows. Before any other word, it may only describe that.
_FOLLOWER = re.compile(
    rf"\s*(?:$|[{TAKEN}{KEPT},.;:!?()]|{DASH}\s|(?:{PICTURES}|in|on|at|by|from|to|with|without|near"
    r"|during|for|of|and|or|but|when|while|where|after|before|between|around|since|until|last|this"
    r"|every|the|a|an|i|we|under|over|outside|inside|only|please|\w{2,}ing)\b(?!-))",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:not|never|except|excluding|outside|other than|apart|away|far)"
    r"(?: (?:taken|of|for|from|in|on|at|the))*\s*$",
    re.IGNORECASE,
)
_FILLER = re.compile(
    rf"(?:\W|\b(?:{PICTURES}|show|find|give|me|my|our|all|any|some|the|everything|anything|what"
    r"|happened|did|do|i|we|was|were|took|take|taken|made|of|from|in|on|at|and|or|only|please"
    r"|trips?|visits?|holidays?|vacations?)\b)*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Phrase:
    """The words from `start` to `end` stand for these `values` of a filter."""

    start: int
    end: int
    filter: str
    values: tuple[str, ...]
    label: str


@dataclass
class Sentence:
    text: str
    # As long as `text`, with what is no longer open to reading blanked out.
    unread: str
    phrases: list[Phrase] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, text: str) -> "Sentence":
        text = " ".join(re.sub(f"[{TAKEN}{KEPT}]", " ", text).split())
        unread = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        for pattern in (_QUOTED, _IDIOMS):
            unread = pattern.sub(lambda match: KEPT * len(match[0]), unread)
        return cls(text, unread)

    def take(self, start: int, end: int, filter: str, values: list[str], label: str) -> None:
        """No filter leaves things out, so "not on Sunday" stays as words."""
        mark = KEPT if _NEGATION.search(self.unread[:start]) else TAKEN
        if mark == TAKEN:
            self.phrases.append(Phrase(start, end, filter, tuple(values), label))
        self.unread = self.unread[:start] + mark * (end - start) + self.unread[end:]

    def has(self, *filters: str) -> bool:
        return any(phrase.filter in filters for phrase in self.phrases)

    def before(self, start: int) -> str:
        """The word that ends just before a position, as it was typed."""
        match = re.search(r"([\w']+) $", self.unread[:start])
        return match[1] if match else ""

    def after(self, end: int) -> str:
        match = re.match(r" ([\w']+)", self.unread[end:])
        return match[1] if match else ""

    def is_complete(self, end: int) -> bool:
        return bool(_FOLLOWER.match(self.unread, end))

    def is_alone(self, start: int, end: int) -> bool:
        """Whether the sentence asks for nothing else."""
        return is_filler(self.unread[:start] + " " + self.unread[end:])

    def is_capitalised(self, start: int) -> bool:
        """The first word's capital says nothing, nor do those of a sentence in capitals."""
        return start > 0 and self.text[start].isupper() and not self.text.isupper()


def is_filler(words: str) -> bool:
    """Whether words say no more than "show me my photos"."""
    return KEPT not in words and bool(_FILLER.fullmatch(words))


def is_everyday(name: str) -> bool:
    """Whether a name is made of words that also mean something else, as Nice and Turkey are."""
    return all(
        word in _everyday_words() or len(word) < 3 for word in re.findall(WORD, name.lower())
    )


@cache
def _everyday_words() -> frozenset[str]:
    packed = files(__package__).joinpath("everyday_words.txt.gz").read_bytes()
    return frozenset(gzip.decompress(packed).decode().split())
