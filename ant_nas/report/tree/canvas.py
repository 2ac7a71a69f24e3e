"""A drawing of a few simple shapes, as SVG or PNG. Text stays text, and no system program is needed."""

import base64
import io
import re
from dataclasses import dataclass, field
from functools import cache
from html import escape
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

INK = "#1f2933"
FAINT = "#616e7c"
RULE = "#cbd2d9"

Point = tuple[float, float]

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_PNG_ZOOM = 2


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    fill: str
    outline: str | None = None
    radius: float = 0
    tip: str = ""

    def svg(self) -> str:
        style = f'fill="{self.fill}" stroke="{self.outline or "none"}" rx="{self.radius:g}"'
        place = f'x="{self.x:.1f}" y="{self.y:.1f}" width="{self.width:.1f}" height="{self.height:.1f}"'
        return f"<rect {place} {style}>{_tip(self.tip)}</rect>"

    def paint(self, image: Image.Image) -> None:
        corners = _zoom(self.x, self.y, self.x + self.width, self.y + self.height)
        ImageDraw.Draw(image).rounded_rectangle(
            corners, self.radius * _PNG_ZOOM, self.fill, self.outline, _PNG_ZOOM
        )


@dataclass(frozen=True)
class Label:
    """`y` is the baseline. Text that is wider than `room` is cut, and shown whole on hovering."""

    x: float
    y: float
    text: str
    color: str = INK
    size: int = 11
    bold: bool = False
    anchor: str = "start"
    room: float = 1e6

    @property
    def shown(self) -> str:
        text = _NOT_XML.sub(" ", self.text)[:200]
        font = _font(self.size, self.bold)
        while len(text) > 2 and font.getlength(text) > self.room:
            text = text[:-2] + "…"
        return text

    @property
    def width(self) -> float:
        return _font(self.size, self.bold).getlength(self.shown)

    def svg(self) -> str:
        style = f'fill="{self.color}" font-size="{self.size}" text-anchor="{self.anchor}"'
        weight = ' font-weight="bold"' if self.bold else ""
        shown = self.shown
        tip = _tip(self.text) if shown != self.text else ""
        return f'<text x="{self.x:.1f}" y="{self.y:.1f}" {style}{weight}>{escape(shown)}{tip}</text>'

    def paint(self, image: Image.Image) -> None:
        anchor = {"start": "ls", "middle": "ms", "end": "rs"}[self.anchor]
        font = _font(self.size * _PNG_ZOOM, self.bold)
        ImageDraw.Draw(image).text(
            (self.x * _PNG_ZOOM, self.y * _PNG_ZOOM), self.shown, self.color, font, anchor
        )


@dataclass(frozen=True)
class Line:
    points: list[Point]
    color: str = RULE
    width: float = 1

    def svg(self) -> str:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in self.points)
        style = f'stroke="{self.color}" stroke-width="{self.width:.1f}" stroke-linejoin="round"'
        return f'<polyline points="{points}" fill="none" {style}/>'

    def paint(self, image: Image.Image) -> None:
        points = [(x * _PNG_ZOOM, y * _PNG_ZOOM) for x, y in self.points]
        ImageDraw.Draw(image).line(points, self.color, round(self.width * _PNG_ZOOM), joint="curve")


@dataclass(frozen=True)
class Thumbnail:
    x: float
    y: float
    side: float
    png: str
    """In base64."""

    def svg(self) -> str:
        place = f'x="{self.x:.1f}" y="{self.y:.1f}" width="{self.side}" height="{self.side}"'
        return f'<image {place} image-rendering="pixelated" href="data:image/png;base64,{escape(self.png)}"/>'

    def paint(self, image: Image.Image) -> None:
        x, y, side = _zoom(self.x, self.y, self.side)
        picture = Image.open(io.BytesIO(base64.b64decode(self.png)))
        image.paste(ImageOps.contain(picture, (side, side), Image.Resampling.NEAREST), (x, y))


Shape = Box | Label | Line | Thumbnail


@dataclass
class Canvas:
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)

    def svg(self) -> str:
        width = round(self.width)
        height = round(self.height)
        body = "\n".join(shape.svg() for shape in [Box(0, 0, width, height, "#fff"), *self.shapes])
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-family="DejaVu Sans, Helvetica, Arial, sans-serif">'
            f"\n{body}\n</svg>\n"
        )

    def png(self) -> bytes:
        width, height = _zoom(self.width, self.height)
        image = Image.new("RGB", (width, height), "white")
        buffer = io.BytesIO()
        for shape in self.shapes:
            shape.paint(image)
        image.save(buffer, "PNG")
        return buffer.getvalue()


def _tip(text: str) -> str:
    return f"<title>{escape(_NOT_XML.sub(' ', text))}</title>" if text else ""


def _zoom(*lengths: float) -> list[int]:
    return [round(length * _PNG_ZOOM) for length in lengths]


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Matplotlib ships this font. It is wide, so text that fits in it fits in a viewer's fallback too."""
    import matplotlib

    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
