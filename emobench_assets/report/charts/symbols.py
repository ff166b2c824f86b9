"""The marks that charts and their keys are drawn with."""

from dataclasses import dataclass

# From Okabe and Ito's palette. Shape or text always says what colour says. page.css has their dark counterparts.
BLUE, ORANGE, INK, GREY, FAINT, PAPER = "#0072b2", "#d55e00", "#1c2430", "#5f6b7a", "#e6e9ee", "white"


@dataclass(frozen=True)
class Symbol:
    """`name` is its class in the page's key. `shift` moves it down, clear of the line's main interval."""

    name: str
    shape: str
    colour: str
    filled: bool = True
    size: int = 46
    shift: int = 0

    @property
    def mark(self) -> dict[str, str | int]:
        """The fields that `drawing.symbol_marks` reads."""
        fill = self.colour if self.filled else PAPER
        return {"shape": self.shape, "size": self.size, "colour": self.colour, "fill": fill}


DOT = Symbol("dot", "circle", BLUE)
RING = Symbol("ring", "circle", BLUE, filled=False, size=36)
SQUARE = Symbol("square", "square", GREY, size=30)
BOX = Symbol("box", "square", INK, filled=False, size=28, shift=7)
DIAMOND = Symbol("diamond", "diamond", ORANGE, size=62)
TICK = Symbol("tick", "M0,-1V1", INK, size=130)
CROSS = Symbol("cross", "M-1,-1L1,1M-1,1L1,-1", GREY, size=36)
UNTESTED = Symbol("cross", "M-1,-1L1,1M-1,1L1,-1", GREY, size=44)
RISE = Symbol("rise", "triangle-up", ORANGE, size=130)
FALL = Symbol("fall", "triangle-down", ORANGE, size=130)
DASHES = Symbol("dashes", "M0,-1V-0.5M0,-0.25V0.25M0,0.5V1", GREY, size=200)
