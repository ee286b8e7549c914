"""Seeds for environments. Training and evaluation draw from disjoint ranges."""

import numpy as np

SEED_RANGE_SIZE = 2**30


def derive_training_seed(seed: int, index: int) -> int:
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0]) % SEED_RANGE_SIZE


def derive_evaluation_seed(seed: int, index: int) -> int:
    return SEED_RANGE_SIZE + derive_training_seed(seed, index)
