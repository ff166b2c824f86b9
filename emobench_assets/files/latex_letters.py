"""Text in any script as LaTeX that compiles with pdfLaTeX, XeLaTeX and LuaLaTeX, with no package or special font."""

import unicodedata
from functools import cache

from emobench_assets.files.markup import latex_text

DEFINITIONS = (
    "% A character that the document's font lacks is set as a Greek letter of mathematics, or as its Unicode number.",
    r"\providecommand{\emobenchchar}[3]{\ifnum0\ifdefined\Umathchar\iffontchar\font#1 1\fi\fi",
    r"  \ifnum#1>11903 \ifdefined\xeCJKsetup1\fi\ifdefined\ltjsetparameter1\fi\fi>0 #2\else#3\fi}%",
)
"""The lines that `typeset` needs before it. xeCJK and LuaTeX-ja change the font for characters from U+2E80 on."""

_SIGNS = {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "≤": r"$\le$", "–": "--"}
# What LaTeX's default font encoding can set.
_PLAIN = "ßæÆøØœŒłŁı“”‘’—…·×°±§¡¿"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_MATH_ACCENTS = {"": "{}", "\u0301": r"\acute{{{}}}", "\u0308": r"\ddot{{{}}}"}
_GREEK = {
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", (rf"\mathrm{{{letter}}}" for letter in "ABEZHIKMNOPTX"), strict=True)),
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].capitalize().replace("Lamda", "Lambda")
        for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    "ο": "o",
    "ς": r"\varsigma",
}
_LAST_LATIN = "\u017f"
_NUMBER_WIDTH = 4.4


@cache
def typeset(text: str) -> str:
    escaped = latex_text(unicodedata.normalize("NFC", text)).replace("--", "-{}-")
    return "".join(map(_character, escaped))


@cache
def width(text: str) -> float:
    """In ems, never less than in Computer Modern or Times."""

    def of(character: str) -> float:
        if not _is_plain(character) and character not in _SIGNS:
            return 0.9 if _greek(character) else _NUMBER_WIDTH
        if character in "MWmw%&#@<>=+æÆœŒ—…×±":
            return 1.06
        if character in " .,:;'ijlft()":
            return 0.4
        return 0.81 if character.isupper() else 0.52 if character.isdigit() else 0.59

    return sum(map(of, text))


def _is_plain(character: str) -> bool:
    if character.isascii() or character in _PLAIN:
        return True
    letter, *accents = list(unicodedata.normalize("NFD", character))
    return character <= _LAST_LATIN and letter.isascii() and set(accents) <= set(_ACCENTS)


def _greek(character: str) -> str | None:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    form = _MATH_ACCENTS.get("".join(accents))
    return f"${form.format(_GREEK[letter])}$" if form and letter in _GREEK else None


def _character(character: str) -> str:
    if character in _SIGNS or _is_plain(character):
        return _SIGNS.get(character, character)
    stand_in = _greek(character) or rf"\mbox{{\scriptsize[U+{ord(character):04X}]}}"
    return rf"\emobenchchar{{{ord(character)}}}{{{character}}}{{{stand_in}}}"
