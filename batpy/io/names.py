"""Names that a format allows."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence


def unique_names(names: Sequence[str], allowed: Callable[[str], str], reserved: Iterable[str] = ()) -> list[str]:
    """`allowed(name)` for each name, with a number where it is taken. A name that needs no change keeps it."""
    wanted, taken = [allowed(name) for name in names], set(reserved)
    numbers = {name: itertools.count(2) for name in wanted}
    result = list(wanted)
    for index in sorted(range(len(names)), key=lambda i: wanted[i] != names[i] or wanted[i] in taken):
        while result[index] in taken:
            result[index] = f"{wanted[index]}_{next(numbers[wanted[index]])}"
        taken.add(result[index])
    return result


def identifier(name: str) -> str:
    """`name` reduced to letters, digits and `_`, as C++ BAT does it. Greek letters are spelled out."""
    letters = "".join(map(_spelled, unicodedata.normalize("NFKD", name)))
    reduced = re.sub(r"\W", "", letters, flags=re.ASCII)
    return reduced if re.match(r"[A-Za-z_]", reduced) else f"_{reduced}"


def _spelled(character: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek is None:
        return character
    word = greek[2].lower().replace("lamda", "lambda")
    return word if greek[1] == "SMALL" else word.capitalize()
