"""Generates textures, deterministically from the face and the texture seed."""

import zlib
from functools import cache
from pathlib import Path

import numpy as np

from env_bridge.sim.render.atlas import TEXTURE_SIDE
from env_bridge.sim.textures.faces import Face

_ROW, _COLUMN = np.indices((TEXTURE_SIDE, TEXTURE_SIDE))
_INSET = np.minimum(np.minimum(_ROW, _COLUMN), TEXTURE_SIDE - 1 - np.maximum(_ROW, _COLUMN))
_DEFAULT_COLOR = "1c1610"
_MINIATURE_SIDE = 10  # the side length of a dropped block, in texels


def generate_texture(face: Face, texture_seed: int = 0) -> np.ndarray:
    """RGBA in [0, 255], indexed [row, column]. A nonzero `texture_seed` varies noise, color and lighting."""
    rng = np.random.default_rng([texture_seed, zlib.crc32(" ".join((face.pattern, *face.colors)).encode())])
    primary, secondary = (
        np.array(list(bytes.fromhex(color)), float)
        for color in (*face.colors, _DEFAULT_COLOR, _DEFAULT_COLOR)[:2]
    )
    luminance, is_secondary, alpha = _generate_pattern(face.pattern, rng)
    rgb = (
        np.where(np.broadcast_to(is_secondary, _ROW.shape)[..., None], secondary, primary)
        * luminance[..., None]
    )
    shade = face.shade
    if texture_seed:
        brightness, contrast = np.random.default_rng(texture_seed).uniform((0.6, 0.4), (1.3, 1.6))
        rgb *= rng.uniform(0.8, 1.25) * rng.uniform(0.9, 1.1, 3)
        shade = brightness * shade**contrast
    texture = np.dstack([np.clip(rgb * shade, 0, 255), np.broadcast_to(alpha * 255.0, _ROW.shape)])
    if not face.miniature:
        return texture
    indices = np.linspace(0, TEXTURE_SIDE - 1, _MINIATURE_SIDE).round().astype(int)
    margin = (TEXTURE_SIDE - _MINIATURE_SIDE) // 2
    miniature = texture[indices][:, indices]
    miniature[:2, :, :3] = np.minimum(miniature[:2, :, :3] * 1.4, 255)
    miniature[2:, -3:, :3] *= 0.65
    return np.pad(miniature, ((2 * margin, 0), (margin, margin), (0, 0)))


@cache
def _load_stencils() -> dict[str, np.ndarray]:
    stencils = {}
    for band in Path(__file__).with_name("stencils.txt").read_text().split("\n\n")[1:]:
        for name, *rows in zip(*map(str.split, band.splitlines()), strict=True):
            scale = TEXTURE_SIDE // len(rows)
            stencils[name] = np.array([list(row) for row in rows]).repeat(scale, 0).repeat(scale, 1)
    return stencils


def _sample_noise(rng: np.random.Generator, height: int = 1, width: int = 1) -> np.ndarray:
    """Uniform noise in [-1, 1], constant on staggered patches of `height` by `width` texels."""
    rows = (_ROW + rng.integers(TEXTURE_SIDE, size=TEXTURE_SIDE) * (height > width)) % TEXTURE_SIDE
    columns = (
        _COLUMN + rng.integers(TEXTURE_SIDE, size=(TEXTURE_SIDE, 1))[_ROW[:, 0] // height] * (width >= height)
    ) % TEXTURE_SIDE
    return rng.uniform(-1, 1, (TEXTURE_SIDE, TEXTURE_SIDE))[rows // height, columns // width]


def _sample_voronoi(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A tileable Voronoi pattern: each texel's distance from a cell border, and a random value per cell."""
    centers = (np.indices((3, 3)).reshape(2, -1) + rng.uniform(0, 0.8, (2, 9))) * TEXTURE_SIDE / 3
    offsets = np.abs(np.stack([_ROW, _COLUMN])[..., None] - centers[:, None, None])
    distances = np.hypot(*np.minimum(offsets, TEXTURE_SIDE - offsets))
    nearest = np.sort(distances)
    return nearest[..., 1] - nearest[..., 0], rng.uniform(-1, 1, 9)[distances.argmin(axis=2)]


def _make_joint_mask(height: int, width: int) -> np.ndarray:
    return (_ROW % height == height - 1) | ((_COLUMN + _ROW // height * width // 2) % width == width - 1)


def _generate_pattern(
    name: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | bool, np.ndarray | float]:
    """Each texel's brightness, whether it has the second color, and its opacity."""
    grain = _sample_noise(rng)
    base = 1 + 0.04 * grain
    match name:
        case "clear":
            return base, False, 0.0
        case "smooth":
            return 1 + 0.025 * grain, False, 1.0
        case "grains":
            return 1 + 0.12 * grain, False, 1.0
        case "streaks":
            return base + 0.09 * _sample_noise(rng, 1, 4), False, 1.0
        case "rough":
            return (
                base + 0.3 * np.round(1.5 * _sample_noise(rng, 1, 4)) + 0.15 * _sample_noise(rng, 2, 2),
                False,
                1.0,
            )
        case "turf":
            return 1 + 0.12 * grain, rng.integers(2, 5, TEXTURE_SIDE) > _ROW, 1.0
        case "cobbles":
            border_distance, cell_value = _sample_voronoi(rng)
            return np.where(border_distance < 0.9, 0.68, 1.08 + 0.14 * cell_value) + 0.07 * grain, False, 1.0
        case "glow":
            border_distance, cell_value = _sample_voronoi(rng)
            return base + 0.1 * cell_value, border_distance > 1.3, 1.0
        case "ore":
            return (
                base + 0.09 * _sample_noise(rng, 1, 4),
                (_sample_noise(rng, 2, 2) > 0.55) & (_INSET > 0),
                1.0,
            )
        case "bricks":
            return 1 + 0.1 * grain, _make_joint_mask(4, 8), 1.0
        case "masonry":
            return base + 0.05 * _sample_noise(rng, 1, 4), _make_joint_mask(8, 16), 1.0
        case "planks":
            return (
                (base + 0.07 * _sample_noise(rng, 1, 8)) * np.where(_make_joint_mask(4, 16), 0.68, 1),
                False,
                1.0,
            )
        case "bark":
            return base + 0.2 * _sample_noise(rng, 8, 1) + np.where(_COLUMN % 3, 0.08, -0.25), False, 1.0
        case "ribs":
            return base * np.where(_COLUMN % 4, 1.03, 0.75), False, 1.0
        case "rings":
            return base * np.where(_INSET % 2, 1.05, 0.85), _INSET == 0, 1.0
        case "panel":
            return (1 + 0.07 * grain) * np.where(_INSET, 1, 0.7), False, 1.0
        case "metal":
            sheen = 1 + 0.07 * np.cos((_ROW + _COLUMN) / 2.5) + 0.02 * grain
            return np.where(_INSET, sheen + 0.12 * (_INSET == 1) * (_ROW + _COLUMN < 15), 0.78), False, 1.0
        case "liquid":
            return base + 0.12 * _sample_noise(rng, 1, 4), False, 0.7
        case "glass" | "tinted":
            glint = (_INSET == 0) | (np.isin(_ROW + _COLUMN, (7, 23)) & (abs(_ROW - _COLUMN) < 4))
            return base, False, np.where(glint, 0.9, 0.5 * (name == "tinted"))
    stencil = _load_stencils()[name]
    luminance = np.select([stencil == "A", stencil == "d", stencil == "k"], [1.2, 0.68, 0.18], 1.0)
    return base * luminance, stencil == "b", stencil != "."
