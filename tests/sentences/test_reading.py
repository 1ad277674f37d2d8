"""Which filters a sentence gives. The expected values are model-labelled."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillery import UsageError
from stillery.config.filters import Filters
from stillery.sentences.dates import Calendar
from stillery.sentences.names import Places
from stillery.sentences.reading import Known, has_subject, read_question

TOWNS = "Paris,Dublin,Nice,Reading,Bath,York,New York City,Munich,Fécamp,Brussels,Caen"
AREAS = "Normandy,Tokyo region,France,Ireland,Turkey,China,Italy,United States"
KNOWN = Known(
    # A Wednesday.
    Calendar(lambda: date(2024, 3, 13), lambda year: 2000 <= year <= 2024, lambda: False),
    has_clock=True,
    places=Places(
        f"{TOWNS},{AREAS}".split(","),
        ["Home", "Work", "kitchen", "Park", "Costa Coffee", "laundromat", "Izakaya"],
        is_mostly_mapped=True,
        is_mostly_logged=False,
        is_in_a_path=lambda name: False,
    ),
    owners=["ann", "bob", "rose", "default"],
)

# The sentence | the words that are left | its filters.
UNDERSTOOD = """
coffee on Wednesday morning | coffee | weekday=Wednesday; hours=05:00-12:00
driving on Sunday | driving | weekday=Sunday
photos from Paris | | place=Paris
July 2023 | | dates=2023-07-01..2023-07-31
2019 | | dates=2019-01-01..2019-12-31
birthday 2019 | birthday | dates=2019-01-01..2019-12-31
snow in March | snow | dates=03-01..03-31
flowers in may | flowers | dates=05-01..05-31
cake on 14 July 2023 | cake | dates=2023-07-14
cake on July 14th, 2023 | cake | dates=2023-07-14
fireworks on the fourth of July | fireworks | dates=07-04
Wednesday 1 April 2015 | | dates=2015-04-01
2015-04-01 | | dates=2015-04-01
25/12/2022 | | dates=2022-12-25
03/04/2022 | | dates=2022-03-04,2022-04-03
beach 3-9 July 2019 | beach | dates=2019-07-03..2019-07-09
beach July 3-9, 2019 | beach | dates=2019-07-03..2019-07-09
hiking from June to August 2021 | hiking | dates=2021-06-01..2021-08-31
between November and February | | dates=11-01..02-29
dogs between 2018 and 2020 | dogs | dates=2018-01-01..2020-12-31
July and August 2022 | | dates=2022-07-01..2022-07-31,2022-08-01..2022-08-31
cats since 2020 | cats | dates=2020-01-01..
cats before March 2020 | cats | dates=..2020-02-29
summer 2019 | | dates=2019-06-01..2019-08-31
trees in winter | trees | dates=12-01..02-29
presents on Christmas Day | presents | dates=12-25
Christmas 2022 | Christmas | dates=2022-01-01..2022-12-31
lunch yesterday | lunch | dates=2024-03-12
last week | | dates=2024-03-04..2024-03-10
football last weekend | football | dates=2024-03-09..2024-03-10
last Wednesday | | dates=2024-03-06
swimming last summer | swimming | dates=2023-06-01..2023-08-31
in the last 7 days | | dates=2024-03-06..2024-03-13
pizza two years ago | pizza | dates=2022-01-01..2022-12-31
dinner last night | dinner | dates=2024-03-12; hours=18:00-05:00+1
tonight | | dates=2024-03-13; hours=18:00-05:00+1
this morning | | dates=2024-03-13; hours=05:00-12:00
dancing on Friday night | dancing | weekday=Friday; hours=18:00-05:00+1
cycling at the weekend | cycling | weekday=Saturday,Sunday
meetings Monday to Wednesday | meetings | weekday=Monday,Tuesday,Wednesday
gym on Mondays and Thursdays | gym | weekday=Monday,Thursday
city at night | city | hours=20:00-05:00
tea in the morning or evening | tea | hours=05:00-12:00,17:00-23:00
laptop between 9 and 5pm | laptop | hours=09:00-17:00
bus at 8:15am | bus | hours=07:45-08:45
television after 9 pm | television | hours=21:00-24:00
coffee at 8 in the evening | coffee | hours=19:30-20:30
Monday morning at 9 | | weekday=Monday; hours=08:30-09:30
14:00-15:30 | | hours=14:00-15:30
Sunday roast in Dublin | Sunday roast | place=Dublin
beach in Nice | beach | place=Nice
photos from turkey | | place=Turkey
paris cafe | cafe | place=Paris
cliffs near fecamp | cliffs | place=Fécamp
beer in München | beer | place=Munich
trip to the USA | | place=United States
castles in Ireland or France | castles | place=Ireland,France
a market in Caen, France | a market | place=Caen
cafes in Paris in July 2023 | cafes | place=Paris; dates=2023-07-01..2023-07-31
photos from Rome | | path=Rome
pasta in rome | pasta | path=rome
laptop at work | laptop | place=Work
socks at my laundromat | socks | place=laundromat
cooking in my kitchen | cooking | place=kitchen
cake at Costa Coffee | cake | place=Costa Coffee
Ann's photos from Normandy | | owner=ann; place=Normandy
dogs by bob on Saturday | dogs | owner=bob; weekday=Saturday
how often did ann drive on Sundays? | drive | owner=ann; weekday=Sunday
show me sunsets from last August | sunsets | dates=2023-08-01..2023-08-31
skyscrapers in New York | skyscrapers | place=New York City
yesterday's dinner | dinner | dates=2024-03-12
last month's receipts | receipts | dates=2024-02-01..2024-02-29
Monday's meeting | meeting | weekday=Monday
what did I eat on Tuesday | eat | weekday=Tuesday
when was I in Paris? | | place=Paris
"Sunday" in Paris | Sunday | place=Paris
"""
WORDS_ONLY = """
a march|turkey dinner|Sunday roast|may I|night club|morning glory|nice view|reading a book
china plates|2000 people|morning coffee|movie night|a 1967 Mustang|room 2015|dog in the park
a kitchen|home|work boots|baby in the bath|Brussels sprouts|Paris Hilton|a slice of turkey
soldiers march|sun on the water|a cat sat on a mat|spring onions|stars in the night sky
a rose in a vase|cake with Ann|photos of Ann|Ann's birthday|not on Sunday|between 2 and 4 people
a present from Alice|man in red|in nice weather|31 February 2020|John 3:16|the last day of school
a crowd of 2000|Windows 2000 laptop|April's dog|laundromat|in a laundromat|dinner in an izakaya
"""


def rows(table):
    for line in table.strip().splitlines():
        sentence, text, filters = (cell.strip() for cell in line.split("|"))
        pairs = (one.split("=") for one in filters.split("; ") if one)
        wanted = {name: value if name == "hours" else value.split(",") for name, value in pairs}
        yield sentence, text or None, wanted


def read(sentence, **flags):
    shown = read_question(sentence, Filters(**flags), KNOWN).shown()
    return shown["text"], shown["filters"]


@pytest.mark.parametrize(("sentence", "text", "filters"), list(rows(UNDERSTOOD)))
def test_a_sentence_gives_its_filters_and_each_can_be_undone(sentence, text, filters):
    assert read(sentence) == (text, filters)
    Filters(**filters)
    for part in read_question(sentence, Filters(), KNOWN).parts:
        undone, left = read(part["literally"])
        assert part["words"] in undone
        assert left != filters


@pytest.mark.parametrize("sentence", WORDS_ONLY.strip().replace("\n", "|").split("|"))
def test_words_that_only_look_like_filters_stay_words(sentence):
    assert read(sentence) == (sentence, {})


def test_flags_narrow_a_sentence_and_win_where_both_cannot_hold():
    july = {"dates": ["07-01..07-31"], "since": "2022-01-01"}
    assert read("cake in July", since="2022-01-01") == ("cake", july)
    assert read("cake in 2019", since="2022-01-01") == ("cake", {"since": "2022-01-01"})
    assert read("cake on Monday", day="2015-04-01") == ("cake", {"day": "2015-04-01"})
    assert read("cake in Paris", place="Dublin") == ("cake", {"place": ["Dublin"]})
    assert read("cake by ann", owner=["Ann", "bob"]) == ("cake", {"owner": ["ann"]})
    assert read("cake by ann", owner="bob") == ("cake", {"owner": ["bob"]})


def test_the_model_is_loaded_early_only_for_words_that_need_it():
    alone = ["July 2023", "photos from paris", "Paris", "ann's photos", None]
    assert [text for text in alone if has_subject(text)] == []
    assert has_subject("coffee on Wednesday morning")


@pytest.mark.parametrize(
    "dates", ["July", "2023-13", "02-30", "2023..2021", "06..", "06..2023", ".."]
)
def test_bad_dates_are_refused(dates):
    with pytest.raises(UsageError):
        Filters(dates=[dates])


PIECES = (
    'in on at from to and between since before last this the of - , " ( 0 9 12 31 99 1900 2023 may '
    "February 29th winter night morning pm 23:59 noon Sunday weeks ago tonight ann's Paris early İ"
)


@given(st.lists(st.sampled_from(PIECES.split()), max_size=8))
def test_any_sentence_gives_valid_filters(words):
    Filters(**read(" ".join(words))[1])
