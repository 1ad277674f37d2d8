"""Regions count as places in filters, private zones and `forget`."""

from datetime import timedelta

import pytest

import stillery
from archives import MORNING, by_key
from stillery import UsageError

SPOTS = {
    "caen": (49.18, -0.37),
    "rouen": (49.44, 1.1),
    "munich": (48.14, 11.58),
    "madrid": (40.42, -3.7),
    "aranjuez": (40.03, -3.6),
    "killarney": (52.06, -9.51),
    "austin": (30.27, -97.74),
    "atlantic": (40, -40),
}


def test_every_place_takes_a_region(archive, store, run, forget):
    for days, (name, position) in enumerate(SPOTS.items()):
        archive.photo(f"{name}.jpg", taken=MORNING + timedelta(days), position=position)
    archive.photo("indoors.jpg", taken=MORNING + timedelta(minutes=5))
    run()
    frames = by_key(store)
    assert [frames[f"{name}.jpg"]["region"] for name in SPOTS] == [
        *("Normandy", "Normandy", "Bavaria", "Madrid region", "Madrid region"),
        *("Munster", "Texas", None),
    ]
    for places, names in {
        ("Normandy", "normandie"): ["caen", "rouen"],
        ("Calvados",): ["caen"],
        ("Bayern", "Deutschland", "München"): ["munich"],
        ("Madrid",): ["madrid"],
        ("Madrid region", "Espana"): ["aranjuez", "madrid"],
        ("County Kerry",): ["killarney"],
        ("Texas", "U.S.A."): ["austin"],
    }.items():
        for place in places:
            found = stillery.search(store, like="atlantic.jpg", place=place)
            assert sorted(one["key"][:-4] for one in found) == names, place
    # Texas is the Lone Star State, as New Jersey is the Garden State.
    for place in ("Brittany", "Lone Star"):
        with pytest.raises(UsageError, match=f"no place '{place}'"):
            stillery.summarize(store, place=place)

    assert forget(place="Normandie") == ["caen.jpg", "indoors.jpg", "rouen.jpg"]
    archive.photo("dieppe.jpg", taken=MORNING + timedelta(20), position=(49.92, 1.08))
    run(private_zones={"away": {"place": ["Bayern", "Madrid"]}})
    assert [key[:-4] for key in by_key(store)] == ["aranjuez", "atlantic", "austin", "killarney"]
