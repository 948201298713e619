"""Dates as text, and the formats that describe them."""

from __future__ import annotations

from .values import Values

SPELLINGS = [
    "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%L%z", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S %z",
    "%Y/%m/%d", "%m/%d/%Y %H:%M", "%d-%m-%Y", "%d.%m.%Y", "%Y%m%d", "%Y%m%dT%H%M%S%z", "%b %d, %Y", "%B %Y",
    "%d %B %Y %H:%M:%S %z", "%Y-%m", "%Y-%m-%dT%H", "%Y-%m-%d%z", "%G-W%V-%u", "%G", "%Y %j", "%Y-%m-%d %Z",
]  # fmt: skip
PARTS = {
    "Y": ["2021", "2021", "2020", "1969", "0001", "9999"],
    "m": ["01", "02", "03", "03", "10", "11", "3", "13"],
    "d": ["07", "14", "28", "29", "31", "7", "00"],
    "H": ["00", "01", "02", "02", "23", "5", "24"],
    "M": ["00", "30", "30", "59", "60"],
    "S": ["00", "07", "59", "60"],
    "L": ["000", "5", "123", "123456"],
    "z": ["Z", "Z", "+01:00", "-0330", "+02", "GMT", "EST"],
    "Z": ["+90", "-300", "0"],
    "b": ["Jan", "mar", "Sept"],
    "B": ["February", "November"],
    "G": ["2020", "2021"],
    "V": ["01", "53", "54"],
    "u": ["1", "7", "0"],
    "j": ["000", "59", "365"],
}


def spelled(values: Values, spelling: str) -> str:
    literal, *fields = spelling.split("%")
    near_change = {letter: [values.change.strftime(f"%{letter}")] for letter in "Ymd"}
    parts = PARTS | near_change if values.often(0.5) else PARTS
    return literal + "".join(values.choice(parts[field[0]]) + field[1:] for field in fields)


def date_text(values: Values) -> str:
    if values.often(0.1):
        return values.choice(["", "soon", "2020", "Mon, 02 Jan 2020 03:04:05 GMT", "2020-01-02 3:04 pm"])
    return spelled(values, values.choice(SPELLINGS))


def date_format(values: Values) -> str:
    pieces = [*(f"%{letter}" for letter in "YmdHMSLjwUGVubBzZ%"), "é", "-"]
    return "".join(values.choices(pieces, k=4)) + ("" if values.often(0.9) else values.choice(["%", "%q"]))
