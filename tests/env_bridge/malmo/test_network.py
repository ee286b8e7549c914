import pytest

from env_bridge.malmo.network import MinecraftAddress
from env_bridge.utils.errors import InputError


@pytest.mark.parametrize(
    "text", ["", "host", ":1", "host:", "host:0", "host:65536", "host:x", "tcp://host:1"]
)
def test_an_invalid_address_is_rejected(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        MinecraftAddress.from_string(text)
