"""Procedural RGBA wall textures of the synthetic town. The bottom edge is the ground, and sizes are in meters."""

import colorsys
from random import Random

from PIL import Image, ImageDraw, ImageFont

PIXELS_PER_M = 16
SHOP_NAMES = [
    "BAKERY",
    "BOOKS",
    "HOTEL",
    "CAFE",
    "FLOWERS",
    "BANK",
    "MUSIC",
    "TAILOR",
    "CINEMA",
    "GARAGE",
    "TOYS",
    "POST",
    "CHEMIST",
    "FISH",
    "DELI",
    "CYCLES",
]

Color = tuple[int, ...]


class _Canvas:
    """An image that is drawn on in meters, with y up. A shape's `x`, `y` is the center of its bottom edge."""

    def __init__(self, width: float, height: float) -> None:
        self.image = Image.new("RGBA", (round(width * PIXELS_PER_M), round(height * PIXELS_PER_M)))
        self.draw = ImageDraw.Draw(self.image)

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        return x * PIXELS_PER_M, self.image.height - y * PIXELS_PER_M

    def draw_rectangle(
        self, x: float, y: float, w: float, h: float, fill: Color, outline: Color | None = None, arch: bool = False
    ) -> None:
        box = (*self.to_pixels(x - w / 2, y + h), *self.to_pixels(x + w / 2, y))
        radius = (min(w, h) * PIXELS_PER_M / 2 - 2) * arch
        self.draw.rounded_rectangle(box, max(radius, 0), fill, outline, 3, corners=(True, True, w == h, w == h))

    def draw_gable(self, x: float, y: float, w: float, h: float, fill: Color) -> None:
        self.draw.polygon([self.to_pixels(x - w / 2, y), self.to_pixels(x + w / 2, y), self.to_pixels(x, y + h)], fill)


def _sample_color(rng: Random, saturation: float, value: float) -> Color:
    hue = rng.choice([rng.uniform(0, 0.14), rng.random()])
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(hue, rng.uniform(0.3, 1) * saturation, value))


def draw_house(rng: Random, width: float) -> Image.Image:
    """Return the facade of a house with a random height, roof, windows and shop sign."""
    floor_count, bay_count = rng.randint(2, 4), max(2, int(width / rng.uniform(2.2, 3.6)))
    eaves_height = 3.2 * floor_count + 0.6
    canvas = _Canvas(width, eaves_height + 4)
    wall, accent, glass = (
        _sample_color(rng, 0.5, rng.uniform(0.55, 0.92)),
        _sample_color(rng, 0.8, 0.5),
        _sample_color(rng, 0.4, 0.25),
    )
    trim = rng.choice([(240, 236, 225), (55, 45, 40), accent])
    canvas.draw_rectangle(width / 2, 0, width, eaves_height, wall)
    roof = rng.choice(["gable", "steps", "dormers", "flat"])
    if roof == "gable":
        canvas.draw_gable(width / 2, eaves_height, width, 4, wall)
        canvas.draw_rectangle(width / 2, eaves_height + 0.7, 1.4, 1.4, glass, trim, arch=True)
    for step in range(4 * (roof == "steps")):
        canvas.draw_rectangle(width / 2, eaves_height + step, width * (0.8 - 0.2 * step), 1, wall, trim)
    if roof == "dormers":
        canvas.draw_rectangle(width / 2, eaves_height, width, 2.6, _sample_color(rng, 0.7, 0.35))
    course_height, mortar = rng.choice([0.3, 0.6, 1.6, 99]), tuple(round(c * 0.78) for c in wall)
    for row in range(1, int(eaves_height / course_height)):
        canvas.draw_rectangle(width / 2, row * course_height, width, 0.06, mortar)
    canvas.draw_rectangle(width / 2, eaves_height - 0.4, width, 0.4, trim)
    w, h, arch = rng.uniform(0.9, 1.7), rng.uniform(1.4, 2.2), rng.random() < 0.4
    has_shutters, has_balconies, has_beams, door_bay = (
        rng.random() < 0.3,
        rng.random() < 0.25,
        rng.random() < 0.2,
        rng.randrange(bay_count),
    )
    for bay in range(bay_count):
        x = (bay + 0.5) * width / bay_count
        canvas.draw_rectangle(
            x - width / bay_count / 2, 3.2, 0.3 * has_beams, eaves_height - 3.2, trim if has_beams else mortar
        )
        for floor in range(1, floor_count + (roof == "dormers")):
            y = 3.2 * floor + 0.9
            canvas.draw_rectangle(x, y, w + has_shutters * 0.9, h, accent, arch=arch)
            canvas.draw_rectangle(x, y, w, h, glass, trim, arch)
            canvas.draw_rectangle(x, y, 0.08, h, trim)
            canvas.draw_rectangle(x, y - 0.2, w + 0.4 + has_balconies * 0.6, 0.2 + has_balconies * 0.7, accent, trim)
        if bay == door_bay:
            canvas.draw_rectangle(x, 0, 1.5, 2.5, accent, trim, arch)
        else:
            canvas.draw_rectangle(x, 0.7, width / bay_count - 0.7, 1.8, glass, trim)
    if rng.random() < 0.7:
        canvas.draw_rectangle(width / 2, 2.6, width * 0.9, 1.3, accent)
        font = ImageFont.load_default(1.1 * PIXELS_PER_M)
        canvas.draw.text(
            canvas.to_pixels(width / 2, 3.25), rng.choice(SHOP_NAMES), "white", font, "mm", stroke_width=0.5
        )
    return canvas.image


def draw_tower(width: float, height: float) -> Image.Image:
    """Return one face of the church's clock tower."""
    canvas, stone, dark, gold = _Canvas(width, height), (205, 190, 160), (50, 45, 45), (215, 170, 50)
    canvas.draw_rectangle(width / 2, 0, width, height, stone, (140, 125, 100))
    for y in (9, 19, 29, height - 1):
        canvas.draw_rectangle(width / 2, y, width, 1, (140, 125, 100))
    canvas.draw_rectangle(width / 2, 0, 4, 7, (90, 55, 35), dark, arch=True)
    canvas.draw_rectangle(width / 2, 11, 2.5, 6.5, (50, 70, 130), dark, arch=True)
    canvas.draw_rectangle(width / 2, 21, 7, 7, (250, 248, 240), gold, arch=True)
    canvas.draw.line(
        [canvas.to_pixels(width / 2, 27.3), canvas.to_pixels(width / 2, 24.5), canvas.to_pixels(width / 2 + 2, 23.7)],
        dark,
        7,
    )
    for x in (0.3, 0.7):
        canvas.draw_rectangle(width * x, 31, 2.6, 6.5, dark, arch=True)
    return canvas.image


def draw_spire(width: float, base: float, height: float) -> Image.Image:
    """Return the church's spire, which extends from the height `base` to `height` and is transparent below."""
    canvas, copper = _Canvas(width, height), (60, 140, 120)
    canvas.draw_gable(width / 2, base, width, height - base - 3, copper)
    canvas.draw_rectangle(width / 2, base + 2, 2, 4, (40, 50, 50), (230, 225, 210), arch=True)
    canvas.draw_rectangle(width / 2, height - 4, 0.6, 4, (215, 170, 50))
    canvas.draw_rectangle(width / 2, height - 1.8, 2.6, 0.6, (215, 170, 50))
    return canvas.image
