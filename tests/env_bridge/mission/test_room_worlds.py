import pytest

from env_bridge.mission import load_mission, parse_mission
from env_bridge.utils.errors import InputError

F_ROOMS = load_mission("f-rooms")


def test_built_in_maps_have_the_published_object_positions():
    four_rooms = load_mission("four-rooms")
    assert [(room_object.name, room_object.cell) for room_object in four_rooms.things] == [
        ("key", (2, 11)),
        ("box", (11, 10)),
    ]
    assert len(four_rooms.starts) == 4 * 36 - 2  # the rooms, without the hallways and the things
    assert F_ROOMS.starts == ((1, 1),)
    assert F_ROOMS.items == ("red_key", "blue_key")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encoding_and_whitespace_do_not_change_the_hash(tmp_path, encoding):
    text = F_ROOMS.toml_text.replace("\n#", "\n  #").replace("\n", "\r\n\r\n")
    (tmp_path / "mine.TOML").write_bytes(text.encode(encoding))
    copy = load_mission(tmp_path / "mine.TOML")
    assert copy.hash == parse_mission(copy.xml_text, copy.toml_text).hash == F_ROOMS.hash


def test_any_change_of_the_rules_changes_the_hash():
    edits = [("", ""), ("= 200", "= 100"), ("= 0.2", "= 0.1"), ("= 40", "= 41"), ("#S.", "#.S")]
    assert len({parse_mission("", F_ROOMS.toml_text.replace(*edit)).hash for edit in edits}) == len(edits)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("#S.....##", "#S....##", "rows of equal length"),
        ("#\n", "#" * 18 + "\n", "limit is 32"),
        ("#S.", "#SZ", "Z: this key is required"),
        ("#S.", "#Sa", "more than once"),
        ("#a.", "#..", "unknown key 'a'"),
        ("max_ticks = 200", "", "max_ticks: this key is required"),
        ("bump_cost", "bump_costs", "did you mean 'bump_cost'"),
        ('needs = "red_key"', 'needs = "red_kye"', "did you mean 'red_key'"),
        ('kind = "goal"', 'kind = "key"', "exactly one must be a goal"),
        ('name = "blue_key"', 'name = "red_key"', "must be unique"),
        ("reward = 40", "reward = 0", "expected a number"),
    ],
)
def test_error_includes_the_file_name_and_line_number(old, new, expected_message):
    with pytest.raises(InputError, match=rf"mine\.toml:\d+: .*{expected_message}"):
        parse_mission("", F_ROOMS.toml_text.replace(old, new), "mine")
