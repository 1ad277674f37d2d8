"""Find the store's owners and places in a sentence, and well-known places that it lacks."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from zoneinfo import available_timezones

from stillery.ingest.regions import areas_called, country_names, plain_name
from stillery.ingest.towns import city_names, town_names, towns_also_called
from stillery.sentences.sentence import PICTURES, TAKEN, WORD, Sentence, is_everyday, is_filler

_LONGEST_NAME = 6
_LEAD = re.compile(
    r"\b(?:(?P<word>in|from|at|near|around|to|of|across|through|visiting|visited)"
    r"(?: (?P<article>the|my|our))?) $",
    re.IGNORECASE,
)
_LIST_LINK = re.compile(rf"{TAKEN}(?P<link>,| in|,? and|,? or|) $", re.IGNORECASE)
# A place's name before one of these says what kind of thing it is, and not where.
_NAMED_AFTER_PLACES = re.compile(
    r"(?:sprout|pudding|terrier|shepherd|retriever|hat|cheesecake|sauce|sausage|roll|duck|nut|pie"
    r"|blind|shirt|jersey|flag|map|style|steak|mule|short|chicken|ham|cheese)s?",
    re.IGNORECASE,
)
# People are more often in the pictures of their own celebrations than behind the camera.
_CELEBRATION = re.compile(
    r"\d+\w*|first|birthday|wedding|party|graduation|funeral|christening|baptism|face|portrait",
    re.IGNORECASE,
)
_EVERYDAY_COUNTRIES = ("china", "turkey")
# Typed in lower case, the name of a smaller town is more likely some rare word.
_KNOWN_POPULATION = 50_000
# Every question meets all of a store's places.
_plain_place = lru_cache(1 << 14)(plain_name)


@dataclass(frozen=True)
class Places:
    """Those of one store."""

    # From positions, and from logs.
    mapped: Collection[str]
    logged: Collection[str]
    # Whether most frames have a place of that kind, so that one without it was somewhere else.
    is_mostly_mapped: bool
    is_mostly_logged: bool
    is_in_a_path: Callable[[str], bool]
    # The fields of `tags` that hold a name.
    tagged_as: Callable[[str], Collection[str]] = lambda _: ()

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for place in sorted({*self.mapped, *self.logged}):
            names.setdefault(_plain_place(place), []).append(place)
        return names


def read_owners(sentence: Sentence, owners: Collection[str]) -> None:
    """An owner takes the pictures, so "by Ann" is a filter, and "with Ann" is not."""
    for owner in sorted(owners, key=len, reverse=True):
        name = "[ _.-]".join(map(re.escape, re.split("[ _.-]", owner)))
        lead = "(?P<lead>(?:taken |shot )?(?:by|from) )?"
        pattern = rf"(?<![\w-]){lead}(?P<name>{name})(?P<own>'s?)?(?![\w-])"
        for match in re.finditer(pattern, sentence.unread, re.IGNORECASE):
            if _is_an_owner(sentence, match):
                sentence.take(*match.span(), "owner", [owner], f"by {owner}")


def _is_an_owner(sentence: Sentence, match: re.Match[str]) -> bool:
    start, end = match.span()
    before, after = sentence.before(start).lower(), sentence.after(end)
    names_pictures = re.fullmatch(rf"{PICTURES}|camera|phone", after, re.IGNORECASE)
    if match["own"] and (names_pictures or match["lead"]):
        return bool(names_pictures)
    is_name = (match["name"][0].isupper() and start > 0) or not is_everyday(match["name"])
    if match["lead"]:
        return sentence.is_complete(end) and (is_name or not match["lead"].startswith("from"))
    is_subject = before in {"did", "was", "does", "is", "has"} or (
        is_filler(sentence.unread[:start]) and before != "of"
    )
    if match["own"]:
        return is_subject and not _CELEBRATION.fullmatch(after)
    has_company = after.lower() == "and" and not sentence.has("owner")
    return (
        is_name and is_subject and not has_company and (bool(before) or sentence.is_complete(end))
    )


def read_places(sentence: Sentence, places: Places) -> None:
    lacking = []
    for start, ends in _runs_of_words(sentence.unread):
        if sentence.unread[start] == TAKEN:
            continue
        lead = _LEAD.search(sentence.unread, 0, start)
        link = _LIST_LINK.search(sentence.unread, 0, start)
        last = max(sentence.phrases, key=lambda one: (one.end <= start, one.end), default=None)
        link = link if last and last.filter in {"place", "path"} else None
        for end in ends:
            mention = _Mention(sentence, start, end, lead, is_listed=bool(link and link["link"]))
            first = lead.start() if lead else start
            found = mention.own_places(places)
            is_lacking = not found and mention.is_well_known(places)
            if (found or is_lacking) and mention.is_a_tag(places, is_own_place=bool(found)):
                break
            if (
                link
                and link["link"] in {",", " in", ""}
                and _is_an_area(found or is_lacking, mention)
            ):
                # In "Caen, France", the second only says where the first is.
                sentence.take(first, end, "place", [], "")
            elif found:
                sentence.take(first, end, "place", found, " or ".join(found))
            elif (
                is_lacking
                and mention.has_lead
                and (places.is_mostly_mapped or places.is_in_a_path(mention.name))
            ):
                sentence.take(
                    first, end, "path", [mention.name], f"{mention.name} in the file's path"
                )
            elif not is_lacking:
                continue
            if is_lacking:
                lacking.append(mention.name)
            break
    sentence.notes += [f"The store knows of no frames taken in {name}." for name in lacking[:1]]


def _is_an_area(is_place: object, mention: "_Mention") -> bool:
    """A list such as "Italy, France and Spain" goes on, and an address does not."""
    goes_on = re.match(r",? (?:and|or)\b", mention.sentence.unread[mention.end :], re.IGNORECASE)
    return bool(is_place and not goes_on and areas_called(mention.name))


@cache
def _famous_names() -> set[str]:
    """Countries, and the cities that time zones are named for. These are quick to load."""
    cities = (zone.rpartition("/")[2] for zone in available_timezones() if "/" in zone)
    return {*map(plain_name, (*cities, *country_names().values())), "usa", "america", "britain"}


@cache
def _known_cities() -> set[str]:
    return {name.casefold() for name in city_names(_KNOWN_POPULATION)}


def _runs_of_words(text: str) -> Iterator[tuple[int, list[int]]]:
    """Each word's start, and where a name that begins there could end, the farthest first."""
    for word in re.finditer(rf"(?i)(?<![\w'-])(?!the\b){WORD}", text):
        run = re.compile(rf"{WORD}(?:(?:\.? |[-'.]){WORD}){{0,{_LONGEST_NAME}}}").match(
            text, word.start()
        )
        assert run
        words = re.finditer(rf"{WORD}(?![\w'-])", run[0])
        yield word.start(), [word.start() + one.end() for one in words][::-1]


@dataclass(frozen=True)
class _Mention:
    """Some words that may be the name of a place."""

    sentence: Sentence
    start: int
    end: int
    lead: re.Match[str] | None
    is_listed: bool

    @property
    def name(self) -> str:
        return self.sentence.text[self.start : self.end]

    @property
    def preposition(self) -> str:
        return self.lead["word"].lower() if self.lead else ""

    @property
    def article(self) -> str:
        return (self.lead["article"] or "").lower() if self.lead else ""

    @property
    def has_lead(self) -> bool:
        """Whether the words before it call for a place."""
        if self.lead and self.preposition in {"of", "to"}:
            return is_filler(self.sentence.unread[: self.lead.start()])
        return bool(self.lead) or self.is_listed

    @property
    def is_complete(self) -> bool:
        return self.sentence.is_complete(self.end)

    @property
    def is_alone(self) -> bool:
        return self.sentence.is_alone(self.start, self.end)

    @property
    def is_capitalised(self) -> bool:
        return self.sentence.is_capitalised(self.start)

    def own_places(self, places: Places) -> list[str]:
        """The store's places that are meant."""
        if same := places.by_name.get(plain_name(self.name)):
            is_mapped = any(place in places.mapped for place in same)
            # A log may call a place by its kind, in a word that the list of everyday ones lacks.
            is_a_kind = not is_mapped and (
                any(map(str.islower, same))
                or self.sentence.before(self.start).lower() in {"a", "an"}
            )
            if not (is_a_kind or is_everyday(self.name)):
                return same if self._stands_alone() else []
            return same if (self._is_mapped() if is_mapped else self._is_logged(places)) else []
        if places.mapped and self._is_worth_looking_up(places):
            # `--place Paris` makes do with the region around Paris, which a sentence does not mean.
            named = {*areas_called(self.name), *self._other_names(), f"{self.name.title()} region"}
            meant = sorted(named.intersection(places.mapped))
            return [one for one in meant if plain_name(self.name) in plain_name(one)] or meant
        return []

    def is_well_known(self, places: Places) -> bool:
        if not self._is_worth_looking_up(places):
            return False
        name = self.name.casefold()
        if areas_called(name) or name in _known_cities():
            return True
        # "A present from Alice" is not about a town in Texas.
        is_place = self.is_alone or (self.is_capitalised and self.preposition in {"in", "near"})
        if not is_place or not self.has_lead or is_everyday(name):
            return False
        return name in town_names() or bool(self._other_names())

    def is_a_tag(self, places: Places, *, is_own_place: bool) -> bool:
        """Whether it names a tagged person, or a place that only tags know. Words find those."""
        if is_own_place:
            return self.preposition in {"", "of"} and "person" in places.tagged_as(self.name)
        return bool(places.tagged_as(self.name))

    def _other_names(self) -> set[str]:
        """Finding those takes a second, so the words must look like a name."""
        return towns_also_called(self.name) if self.is_capitalised or self.is_alone else set()

    def _stands_alone(self) -> bool:
        """Whether it is no part of a longer name, such as New York or Brussels sprouts."""
        before, after = self.sentence.before(self.start), self.sentence.after(self.end)
        if _NAMED_AFTER_PLACES.fullmatch(after):
            return False
        if self.lead or self.is_listed:
            return self.is_complete or not after[:1].isupper() or is_everyday(after)
        is_name = before[:1].isupper() and not is_everyday(before)
        is_person = before.lower() in {"new", "with", "aunt", "uncle", "and"} or is_name
        return not is_person and (self.is_complete or not after.istitle() or is_everyday(after))

    def _is_mapped(self) -> bool:
        """For a name such as Nice, Reading or Turkey."""
        if self.is_capitalised:
            return self.is_complete and (
                self.has_lead or not self.sentence.before(self.start).istitle()
            )
        if self.is_alone and self.name.istitle():
            return True
        is_led = self.has_lead and self.preposition not in {"of", "at"}
        return is_led and not self.article and self.is_complete

    def _is_logged(self, places: Places) -> bool:
        """The log knows "at work". "The park" is any park, unless logs place most frames."""
        is_led = self.is_listed or self.preposition in {"at", "in", "from"}
        return (
            is_led
            and self.is_complete
            and (self.article != "the" or self.is_capitalised or places.is_mostly_logged)
        )

    def _is_worth_looking_up(self, places: Places) -> bool:
        """The gazetteer takes seconds to load, which most questions must not wait for."""
        words = self.name.split()
        if (
            not self.is_complete
            or re.search(r"\d", self.name)
            or is_filler(words[0])
            or is_filler(words[-1])
        ):
            return self.name == "US" and self.has_lead
        if is_everyday(self.name):
            is_country = self.name.lower() in _EVERYDAY_COUNTRIES and self.preposition in {
                "in",
                "from",
            }
            is_proper = self.is_capitalised and words[-1][0].isupper()
            return self.has_lead and (is_proper or (is_country and not self.article))
        is_famous = plain_name(self.name) in _famous_names()
        if self.has_lead and (is_famous or self.preposition != "of"):
            return bool(places.mapped) or self.is_capitalised or self.is_alone
        return bool(places.mapped) and self.is_alone and is_famous
