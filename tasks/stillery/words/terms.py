"""What counts as a word, and which spellings stand for one."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

# These scripts put no space between words, so each character counts as one.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
_FILLERS = """a an the of on in at to by for from with and or as into onto is are was were be it its
    this that these those there my our his her their some photo photos picture pictures image images
    video videos"""
_SAYS_NOTHING = frozenset(_FILLERS.split())
# One slip is allowed for every so many letters.
_LETTERS_PER_SLIP = 5
# Each has a bit in a mask.
MOST_TERMS = 62


@dataclass(frozen=True)
class Term:
    """A word of a question. Where it has several parts, as `e-mail` does, they are a phrase."""

    word: str
    spellings: tuple[str, ...]
    # What may be another word, as `new` is for `news`.
    doubtful: tuple[str, ...] = ()

    def misread(self, vocabulary: pl.Series) -> list[str]:
        """What a reader of pictures may have made of it: a slip, or words run together."""
        if not (slips := len(self.word) // _LETTERS_PER_SLIP) or not self.word.isalpha():
            return []
        gap = vocabulary.str.len_chars().cast(int) - len(self.word)
        near = process.extract(
            self.word,
            vocabulary.filter(gap.abs() <= slips).to_list(),
            scorer=Levenshtein.distance,
            score_cutoff=slips,
            limit=None,
        )
        longer = vocabulary.filter(vocabulary.str.contains(self.word, literal=True))
        return [*(word for word, _, _ in near), *longer]


def plain(text: pl.Expr) -> pl.Expr:
    """Words without case, accents or punctuation, with one space on each side of each."""
    text = text.str.normalize("NFKD").str.to_lowercase()
    # The first apostrophe is that of l'été, and the second that of isn't.
    text = text.str.replace_all("\\b([dl])['\u2019]", "$1 ")
    text = text.str.replace_all("[\u0300-\u036f'\u2019]", "").str.replace_all("ß", "ss")
    return pl.format(" {} ", text.str.replace_all(_UNSPACED, " $1 ")).str.replace_all(
        r"[\W_]+", " "
    )


def plain_texts(texts: Sequence[str]) -> list[str]:
    return pl.select(plain(pl.lit(pl.Series(texts, dtype=pl.String)))).to_series().to_list()


def exact_terms(text: str) -> list[Term]:
    """Every word, just as it is spelled."""
    return [Term(word, (word,)) for word in dict.fromkeys(_words(text))][:MOST_TERMS]


def telling_terms(text: str) -> list[Term]:
    """The words that say something, also as plurals, possessives and joined to a neighbour."""
    words, terms = _words(text), {}
    telling = set(words) - _SAYS_NOTHING or set(words)
    for at, word in enumerate(words):
        if word in telling:
            joined = ["".join(words[start : start + 2]) for start in (max(at - 1, 0), at)]
            longer = [f"{word}s"] if len(word) > 2 else []
            shorter = [word[:-1]] if len(word) > 3 and word.endswith("s") else []
            terms[word] = Term(word, tuple({word, *longer, *joined}), tuple(shorter))
    return list(terms.values())[:MOST_TERMS]


def _words(text: str) -> list[str]:
    return [word for part in plain_texts(text.split()) if (word := part.strip())]
