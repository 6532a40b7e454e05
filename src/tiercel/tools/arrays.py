"""What the writers accept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def on_host(data: Any) -> NDArray[Any]:
    """The values of a field, an ndarray or anything that NumPy understands."""
    return np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data)
