from env_bridge.task import open_task
from env_bridge.tools.play.session import PlaySession
from tests.env_bridge.mission.samples import APPLE, GOLD, WIN_AT_GOLD, make_item_rewards, make_room_mission


def test_a_session_waits_for_the_first_key_and_logs_its_events():
    events = []
    session = PlaySession(
        open_task(make_room_mission(GOLD + APPLE, WIN_AT_GOLD + make_item_rewards(apple=1))), events.append
    )
    session.advance_tick()
    assert session.last_step.clock[0] == 0
    session.keyboard.press_key("up")
    for _ in range(80):
        session.advance_tick()
    assert [line.split(": ")[1] for line in events] == [
        "subgoal apple",
        "subgoal goal",
        "success, return 2.00",
    ]
    session.start_episode()
    assert (session.outcome, session.subgoal_clocks) == (None, {})
