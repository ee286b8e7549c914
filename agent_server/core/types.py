"""Type aliases for the contents of stored files."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Metadata = dict[str, Any]  # only what JSON can hold
