"""Synthetic captions, watermarks, broadcast frames and dashboards, each with its exact mask."""

from pathlib import Path
from string import ascii_lowercase

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
FONT_FILES = [
    FONT_DIRECTORY / f"{name}.ttf"
    for name in ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono-Bold", "STIXGeneralBol", "cmss10")
]


def add_random_overlay(image, rng):
    """Return the image with one or two random overlays, and their (height, width) bool mask."""
    layer, mask = Image.new("RGBA", image.size), Image.new("L", image.size)
    painters = [_draw_banner, _draw_subtitle, _draw_watermark, _draw_dashboard, _draw_broadcast_frame]
    for index in rng.choice(len(painters), rng.integers(1, 3), replace=False, p=[0.2, 0.25, 0.2, 0.25, 0.1]):
        painters[index](ImageDraw.Draw(layer), ImageDraw.Draw(mask), *image.size, rng)
    layer = layer.filter(ImageFilter.GaussianBlur(float(rng.choice([0, 0, 0.6]))))
    mask = np.maximum(mask, (np.asarray(layer)[..., 3] > 200) * 255) > 0
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB"), mask


def add_news_caption(image):
    """Return the image with a fixed headline, ticker and logo, in a font that `add_random_overlay` never uses."""
    image, (width, height) = image.convert("RGB"), image.size
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(0.06 * min(width, height))
    draw.rectangle([0, 0.8 * height, width, 0.9 * height], "#b01818")
    draw.text((0.03 * width, 0.85 * height), "BREAKING: Crowds gather downtown", "white", font, "lm")
    draw.text((0.03 * width, 0.95 * height), "Video shared on social media", "yellow", font, "lm", stroke_width=1)
    draw.text((0.97 * width, 0.07 * height), "LIVE 14:32", "white", font, "rm", stroke_width=1, stroke_fill="black")
    return image


def _sample_colour(rng, high=256):
    return tuple(rng.integers(0, high, 3).tolist())


def _sample_text(rng, word_count):
    words = ["".join(rng.choice(list(ascii_lowercase), rng.integers(2, 9))) for _ in range(word_count)]
    words[-1] = rng.choice([words[-1], f"{rng.integers(24):02}:{rng.integers(60):02}", str(rng.integers(3000))])
    return [str.upper, str.title, str.capitalize][rng.integers(3)](" ".join(words))


def _draw_text(draw, mask, position, size, word_count, rng, anchor="lm", alpha=255):
    font, text = ImageFont.truetype(rng.choice(FONT_FILES), max(size, 7)), _sample_text(rng, word_count)
    colour = [(255, 255, 255), (255, 255, 255), (255, 230, 0), (0, 0, 0), _sample_colour(rng)][rng.integers(5)]
    outline = (255, 255, 255, alpha) if sum(colour) < 200 else (0, 0, 0, alpha)
    draw.text(position, text, (*colour, alpha), font, anchor, stroke_width=int(rng.integers(3)), stroke_fill=outline)
    mask.rectangle(draw.textbbox(position, text, font, anchor, stroke_width=2), 255)


def _draw_banner(draw, mask, width, height, rng):
    top = height * rng.choice([0, rng.uniform(0.65, 0.88)], p=[0.25, 0.75])
    for _ in range(rng.integers(1, 3)):
        bottom = top + height * rng.uniform(0.07, 0.18)
        box = [width * rng.choice([0, 0.05]), top, width * rng.choice([1, rng.uniform(0.6, 1)]), bottom]
        colour = [(0, 0, 0), (255, 255, 255), _sample_colour(rng), _sample_colour(rng)][rng.integers(4)]
        draw.rectangle(box, (*colour, int(rng.choice([255, 255, 170]))))
        mask.rectangle(box, 255)
        _draw_text(draw, mask, (box[0] + 5, (top + bottom) / 2), 0.6 * (bottom - top), rng.integers(2, 6), rng)
        top = bottom


def _draw_subtitle(draw, mask, width, height, rng):
    size, y = height * rng.uniform(0.04, 0.11), height * rng.uniform(0.05, 0.92)
    for line in range(rng.integers(1, 4)):
        _draw_text(draw, mask, (width / 2, y + 1.2 * size * line), size, rng.integers(2, 6), rng, "mm")


def _draw_watermark(draw, mask, width, height, rng):
    for _ in range(rng.integers(1, 3)):
        side, y = rng.integers(2), height * rng.choice([0.06, 0.12, 0.9, 0.95])
        position, size = (width * (0.03, 0.97)[side], y), height * rng.uniform(0.035, 0.09)
        if rng.random() < 0.3:
            box = [position[0] - 1.5 * size, y - size, position[0] + 1.5 * size, y + size]
            draw.rounded_rectangle(box, size * rng.random(), _sample_colour(rng))
        _draw_text(draw, mask, position, size, rng.integers(1, 3), rng, "lr"[side] + "m", int(rng.uniform(130, 255)))


def _draw_dashboard(draw, mask, width, height, rng):
    level, top = int(rng.uniform(5, 70)), height * rng.uniform(0.55, 0.85)
    colour = tuple((level + rng.integers(0, 14, 3)).tolist())
    margin = width * rng.uniform(0.1, 1.5)
    draw.ellipse([-margin, top, width + margin * rng.uniform(0.5, 1.5), top + 1.2 * height], colour)
    if rng.random() < 0.7:
        x, radius = width * rng.uniform(0.15, 0.85), height * rng.uniform(0.15, 0.3)
        y = top + radius * rng.uniform(0.7, 1.5)
        draw.ellipse([x - radius, y - radius, x + radius, y + radius], None, _sample_colour(rng, 25), int(radius / 5))
    if rng.random() < 0.7:
        y, slant = top + height * rng.uniform(0.04, 0.1), rng.uniform(-5, 5)
        for x in np.arange(
            width * rng.uniform(0.1, 0.4), width * rng.uniform(0.6, 0.9), width * rng.uniform(0.01, 0.04)
        ):
            draw.line([x, y, x + slant, y + 0.04 * height], (level + 60,) * 3)
    if rng.random() < 0.6:
        x, y = width * rng.uniform(0.1, 0.7), top + height * rng.uniform(0.08, 0.16)
        draw.rectangle([x, y, x + 0.25 * width, y + 0.14 * height], _sample_colour(rng, 180))
        _draw_text(draw, mask, (x + 0.125 * width, y + 0.07 * height), 0.05 * height, 1, rng, "mm")
    if rng.random() < 0.6:
        x, y = width * rng.uniform(0.1, 0.7), height * rng.uniform(-0.05, 0.08)
        box = [x, y, x + width * rng.uniform(0.2, 0.35), y + height * rng.uniform(0.1, 0.16)]
        draw.rounded_rectangle(box, 0.04 * height, tuple(rng.integers(90, 170, 3).tolist()), colour, 4)
    if rng.random() < 0.4:
        draw.line([0, top, width * rng.uniform(0.02, 0.2), -10], colour, int(0.08 * width))


def _draw_broadcast_frame(draw, mask, width, height, rng):
    left, colour = width * rng.choice([0, 0.72]), _sample_colour(rng, 200)
    draw.rectangle([left, 0, left + 0.28 * width, height], colour)
    draw.rectangle([0, 0, width, height], None, colour, int(height * rng.uniform(0.01, 0.06)))
    for y in np.arange(0.1, 0.9, rng.uniform(0.1, 0.2)):
        _draw_text(draw, mask, (left + 0.14 * width, y * height), 0.05 * height, 1, rng, "mm")
