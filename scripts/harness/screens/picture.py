"""Draws an emulated terminal's cells as a PNG."""

from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

from harness.system import run

FONT_SIZE = 20
CELL_WIDTH = 12
CELL_HEIGHT = 24
MARGIN = 12
DEFAULT_COLOURS = ("#d0d0d0", "#1c1c1c")
# Fonts leave seams between these, so terminals draw them as rectangles too.
EIGHTHS = {bar: index + 1 for index, bar in enumerate("▁▂▃▄▅▆▇█")}


def font(style: str) -> ImageFont.FreeTypeFont:
    path = run("fc-match", "--format=%{file}", f"DejaVu Sans Mono:{style}")
    return ImageFont.truetype(path, FONT_SIZE)


def colours(cell: pyte.screens.Char) -> tuple[str, str]:
    foreground, background = (
        default if colour == "default" else f"#{colour}"
        for colour, default in zip((cell.fg, cell.bg), DEFAULT_COLOURS, strict=True)
    )
    return (background, foreground) if cell.reverse else (foreground, background)


def save(screen: pyte.Screen, path: Path) -> None:
    fonts = {False: font("regular"), True: font("bold")}
    size = (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, colours(screen.buffer[1][0])[1])
    pen = ImageDraw.Draw(image)
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell = screen.buffer[row][column]
            foreground, background = colours(cell)
            left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
            pen.rectangle((left, top, right, bottom), fill=background)
            if eighths := EIGHTHS.get(cell.data):
                summit = bottom + 1 - CELL_HEIGHT * eighths // 8
                pen.rectangle((left, summit, right, bottom), fill=foreground)
            else:
                pen.text((left, top), cell.data, font=fonts[cell.bold], fill=foreground)
            if cell.underscore:
                pen.line((left, bottom - 1, right, bottom - 1), fill=foreground)
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
