"""Tell a spreadsheet's totals and footers from a log's data. In doubt, a row is data."""

import re
from collections.abc import Iterable, Mapping

from stillery.ingest.logs import columns

_TOTAL = (
    r"(?:(?:grand|daily|weekly|monthly|running|overall) )?"
    r"(?:(?:sub[- ]?|sous-|eind)?tot(?:als?|aal|ale|ali|ales|aux|alt)(?: g[eé]n[eé]rale?)?"
    r"|sum|average|avg|mean|median|count|minimum|maximum|overall"
    r"|(?:gesamt|zwischen|teil)?(?:summe|ergebnis)|(?:ins)?gesamt|durchschnitt|mittelwert"
    r"|somme|moyenne|s[uo]mm?a|promedio|m[eé]dia|gemiddelde?|razem|celkem|yhteensä|toplam"
    r"|итого|всего|среднее|合計|合计|总计|小計|小计|平均|합계)"
)
_FOOTER = re.compile(
    r"(?i)(?:(?:report )?(?:exported|generated|created|printed|downloaded)|end of|copyright)\b.*"
    r"|(?:source:|notes?:|page \d|©|\d+ (?:rows?|records?|entries)\b).*"
)
# Where a time should be, the word may start or end the cell, as in "2015-04-01 Total".
_FOR_A_TIME = re.compile(rf"(?i)\W*(?:(?:{_TOTAL}|min|max)(?!\w).*|.*\D\b{_TOTAL}\W*)")
# Elsewhere it must end the cell or say what was counted, since "Total Fitness" is a place.
_LABEL = re.compile(
    rf"(?i)\W*(?:{_TOTAL}(?: (?:(?:of|for|per) .*|steps|time|hours|minutes|duration|\(.*))?"
    r"|.+ (?:total|average|ergebnis))\W*"
)
# Keeps the patterns quick on huge cells.
_LONGEST = 200
_CLOCK = re.compile(r"\d:\d\d")
_DATE_AND_CLOCK = re.compile(r"\d[-/.]\d.*[ T_]\d\d?:\d\d")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_AMOUNT = re.compile(r"[-\d.,:'\s]*")


class Totals:
    """Judges the rows of one log, in order. `kept` is what `columns.meanings` found."""

    def __init__(self, kept: Mapping[str, int]) -> None:
        self._times, self._where = (
            [kept[name] for name in names if name in kept]
            for names in (columns.TIMES, ("place", "activity", "lat", "lon"))
        )
        self._has_clocks = False

    def is_labelled(self, row: list[str]) -> bool:
        times = _cells(row, self._times)
        worded = [text for text in times if not text[0].isdigit() or not text[-1].isdigit()]
        if any(map(_FOR_A_TIME.fullmatch, worded)):
            return not any(map(_DATE_AND_CLOCK.search, times))
        if any(map(_FOOTER.fullmatch, worded)):
            return not _cells(row, self._where)
        self._has_clocks = self._has_clocks or any(map(_CLOCK.search, times))
        # Among rows with a time of day, a day's total may have the date alone.
        if not all(self._has_clocks and _DATE.fullmatch(text) for text in times):
            return False
        said = _cells(row, range(len(row)))
        if not times and len(said) == 1:
            return bool(_LABEL.fullmatch(said[0]) or _FOOTER.fullmatch(said[0]))
        where = _cells(row, self._where)
        return all(map(_LABEL.fullmatch, where)) and any(map(_LABEL.fullmatch, said))

    def is_bare_sum(self, row: list[str]) -> bool:
        """Amounts with no time and no place, which is what AutoSum leaves below a table."""
        said = _cells(row, self._times) or _cells(row, self._where)
        return not said and all(map(_AMOUNT.fullmatch, row))


def _cells(row: list[str], positions: Iterable[int]) -> list[str]:
    return [text for at in positions if at < len(row) and (text := row[at].strip()[:_LONGEST])]
