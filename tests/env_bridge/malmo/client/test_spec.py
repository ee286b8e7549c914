import pytest

from env_bridge.malmo import client
from tests.env_bridge.malmo.support import make_short_mission


def test_setters_update_an_element_or_create_it():
    spec = client.MissionSpec(make_short_mission().build_malmo_xml(), True)
    spec.requestVideo(64, 48)
    spec.observeChat()
    spec.observeChat()
    spec.forceWorldReset()
    spec.allowContinuousMovementCommand("jump")
    xml = spec.getAsXML(False)
    assert (spec.getVideoWidth(0), spec.getVideoHeight(0), spec.getVideoChannels(0)) == (64, 48, 3)
    assert xml.count("<VideoProducer") == xml.count("<ObservationFromChat") == 1
    assert 'forceReset="true"' in xml and "<command>attack</command><command>jump</command>" in xml
    with pytest.raises(RuntimeError, match="root"):
        client.MissionSpec("<Mission/>", True)
