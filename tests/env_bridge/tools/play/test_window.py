import pytest

from env_bridge.malmo.standin import StandIn
from env_bridge.tools.play.keyboard import KEY_COMMANDS
from tests.env_bridge.mission.samples import APPLE, GOLD, WIN_AT_GOLD, make_item_rewards, make_room_xml

CORRIDOR = (GOLD + APPLE, WIN_AT_GOLD + make_item_rewards(apple=1))


@pytest.fixture(params=["sim", "grid", "malmo"])
def backend_flags(request):
    if request.param != "malmo":
        yield {"backend": request.param}
        return
    with StandIn(0, lockstep=True) as standin:
        yield {"minecraft": str(standin.address)}


def test_the_play_command_runs_in_a_window(backend_flags, tmp_path, monkeypatch, capsys):
    pygame = pytest.importorskip("pygame")
    from agent_server.cli import play

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    (tmp_path / "corridor.xml").write_text(make_room_xml(*CORRIDOR), encoding="utf-8")
    output = []

    def post_key_events():
        assert all(pygame.key.name(pygame.key.key_code(key)) == key for key in KEY_COMMANDS)
        output.append(capsys.readouterr().out)
        if len(output) in (1, 200) or "success" in output[-1]:
            key = pygame.K_w if len(output) == 1 else pygame.K_ESCAPE
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))

    monkeypatch.setattr(pygame.display, "flip", post_key_events)
    play.run(str(tmp_path / "corridor.xml"), **backend_flags)
    assert "subgoal apple" in "".join(output)
    assert "success, return 2.00" in "".join(output)
