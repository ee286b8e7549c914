"""A linear congruential generator whose state is in the game record."""

from math import cos, log, pi, sqrt

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.state import Record


@compile_inner
def advance_rng(state: np.uint64) -> np.uint64:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@compile_inner
def to_unit_float(state: np.uint64) -> float:
    return float(state >> np.uint64(11)) / 2.0**53


@compile_inner
def sample_uniform(game: Record, low: float, high: float) -> float:
    game.world_rng_state = advance_rng(game.world_rng_state)
    return low + (high - low) * to_unit_float(game.world_rng_state)


@compile_inner
def sample_normal(game: Record, standard_deviation: float) -> float:
    return (
        standard_deviation
        * sqrt(-2 * log(sample_uniform(game, 1.0, 0.0)))
        * cos(sample_uniform(game, 0.0, 2 * pi))
    )
