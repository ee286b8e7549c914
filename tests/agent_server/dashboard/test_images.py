import base64
import io

import numpy as np
import pytest
from PIL import Image

from agent_server.dashboard.images import encode_images
from env_bridge.ticks import ObservationSpec


@pytest.mark.parametrize("shape", [(84, 84), (12, 20), (12, 20, 3)])
def test_a_frame_is_decoded_with_the_shape_of_the_observation_spec(shape):
    frame = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    reply = encode_images({"labels": [{"frame": frame.tobytes()}]}, ObservationSpec(shape))
    png = base64.b64decode(reply["labels"][0]["frame"].removeprefix("data:image/png;base64,"))
    assert np.array_equal(Image.open(io.BytesIO(png)), frame)
