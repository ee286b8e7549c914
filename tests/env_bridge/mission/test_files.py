"""Equivalent encodings give the same mission, and invalid files an error with file name and line."""

import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env_bridge.mission import limits, list_built_in_missions, load_mission, parse_mission
from env_bridge.mission.loader import BUILT_IN_DIRECTORY
from env_bridge.utils.errors import InputError
from tests.env_bridge.mission.samples import (
    APPLE,
    DRAW_LINE,
    GOLD,
    HANDLERS_LINE,
    WIN_AT_GOLD,
    make_room_mission,
    make_room_xml,
    make_subgoals_toml,
)

XML = make_room_xml(GOLD + APPLE, WIN_AT_GOLD)
TOML = "tick_cost = 0.5\n" + make_subgoals_toml(snack='hold = "apple"')

EQUIVALENT_FILES = {
    "bom": XML.encode("utf-8-sig"),
    "crlf": XML.replace("\n", "\r\n").encode(),
    "utf-16": XML.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-16 under the old declaration": XML.encode("utf-16"),
    "latin-1": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "blank lines first": ("\n  \n" + XML).encode(),
    "bom and blank lines first": ("\r\n" + XML).encode("utf-8-sig"),
    "comments": XML.replace("<command>mo", "<!-- a --><command>mo<!-- b -->").encode(),
    "prefixes": re.sub(r"<(/?)(\w)", r"<\1m:\2", XML).replace("xmlns=", "xmlns:m=").encode(),
    "no namespace": XML.replace(' xmlns="http://ProjectMalmo.microsoft.com"', "").encode(),
    "names": XML.replace('"gold_block"', '" Minecraft:Gold_Block "').encode(),
    "numbers": XML.replace('z="8"', 'z="8.0"').replace("5000", "5e3").encode(),
    "attribute order": XML.replace('x="2" y="4"', "y='4'\n x='2'").encode(),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_xml_files_give_the_same_mission(variant, tmp_path):
    path = tmp_path / "my first mission.xml"
    path.write_bytes(EQUIVALENT_FILES[variant])
    mission, expected = load_mission(str(path)), parse_mission(XML)
    assert (mission.name, mission.hash) == ("my first mission", expected.hash)
    assert mission.build_malmo_xml() == expected.build_malmo_xml()
    assert parse_mission(mission.xml_text).hash == expected.hash


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_toml_encoding_does_not_change_the_hash(encoding, tmp_path):
    (tmp_path / "a.xml").write_bytes(XML.encode())
    text = "# café\n\n" + TOML.replace("apple", "minecraft:Apple")
    (tmp_path / "a.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_mission(tmp_path / "a.xml").hash == parse_mission(XML, TOML).hash


def test_a_change_to_either_file_changes_the_hash():
    texts = [
        (XML, None),
        (XML, TOML),
        (XML, TOML.replace("0.5", "0.6")),
        (XML.replace('z="8"', 'z="7"'), TOML),
    ]
    assert len({parse_mission(xml, toml).hash for xml, toml in texts}) == len(texts)


def test_hash_is_stable_and_ignores_the_summary():
    assert parse_mission(XML.replace("Café", "Lunch"), TOML).hash == "89adad866483204b"


@pytest.mark.parametrize("name", [name for name in list_built_in_missions() if load_mission(name).xml_text])
def test_a_built_in_is_rebuilt_from_its_texts(name):
    mission = load_mission(name)
    copy = parse_mission(mission.xml_text, mission.toml_text, name)
    assert (copy.hash, copy.subgoals, copy.build_malmo_xml()) == (
        mission.hash,
        mission.subgoals,
        mission.build_malmo_xml(),
    )


def test_a_copy_of_a_built_in_is_the_same_mission(tmp_path):
    for name in ("two-room.xml", "two-room-random.toml"):
        shutil.copy(BUILT_IN_DIRECTORY / name, tmp_path)
    assert load_mission(tmp_path / "two-room-random.toml").hash == load_mission("two-room-random").hash


def test_random_starts_cover_the_first_room_but_not_the_plate():
    mission, rng = load_mission("two-room-random"), np.random.default_rng(0)
    starts = [mission.sample_start(rng) for _ in range(1000)]
    cells = {(x + 0.5, z + 0.5) for x in range(7) for z in range(6)} - {(0.5, 2.5)}
    assert {(x, z) for x, _, z, _, _ in starts} == cells
    assert {yaw // 90 for _, _, _, yaw, _ in starts} == {-2, -1, 0, 1}
    assert load_mission("two-room").sample_start(rng) is None


@pytest.mark.parametrize(
    ("draw", "expected_message"),
    [
        ('<DrawBlock x="1" y="4" z="1" type="gold_blok"/>', "did you mean 'gold_block'"),
        ('<DrawItem x="1" y="4" z="1" type="diamond axe"/>', "did you mean 'diamond_axe'"),
        ('<DrawBlok x="1" y="4" z="1" type="stone"/>', "did you mean 'DrawBlock'"),
        ('<DrawBlock x="1" y="4" z="1" type="wool" color="RED"/>', "did you mean 'colour'"),
        ('<DrawBlock x="1" y="4" type="stone"/>', "needs the attribute z"),
        ('<DrawBlock x="1.5" y="4" z="1" type="stone"/>', "'1.5' is not an integer"),
        ('<DrawBlock x="1,5" y="4" z="1" type="stone"/>', "'1,5' is not a number"),
        ('<DrawBlock x="nan" y="4" z="1" type="stone"/>', "out of range"),
        ('<DrawBlock x="1" y="4" z="1" type=stone/>', "malformed XML"),
        ('<DrawBlock x="40000000" y="4" z="1" type="stone"/>', "outside the world"),
        ('<DrawSphere x="1" y="4" z="1" radius="900" type="stone"/>', "the limit is 50,000,000"),
        ("<a>" * 40 + "</a>" * 40, "nest more than 16 deep"),
    ],
)
def test_xml_error_includes_the_line_number(draw, expected_message):
    with pytest.raises(InputError, match=rf"^room\.xml:{DRAW_LINE}: .*{expected_message}"):
        make_room_mission(draw)


def test_all_errors_are_reported_in_one_message():
    with pytest.raises(InputError) as raised:
        make_room_mission('<DrawItem x="1" y="4" z="1" type="aple"/>', WIN_AT_GOLD * 2)
    lines = [int(line.split(":")[1]) for line in str(raised.value).splitlines()]
    assert lines == [DRAW_LINE, HANDLERS_LINE, HANDLERS_LINE]


@pytest.mark.parametrize(
    ("xml", "expected_message"),
    [
        ("", "malformed XML"),
        ("<html/>", "starts with <Mission>"),
        (re.sub("<AgentSection>.*</AgentSection>", r"\g<0>\g<0>", XML, flags=re.S), "has 2 agents"),
        (re.sub("<FlatWorld.*", "", XML), "one world generator"),
        (XML.replace("5000", "1e9"), "720,000 ticks"),
        (XML.replace("<command>move", "<command>walk"), "unknown continuous command 'walk'"),
        (XML + " " * limits.MAX_FILE_BYTES, "exceeds the limit of 4 MiB"),
    ],
    ids=range(7),
)
def test_invalid_mission_is_rejected(xml, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_mission(xml)


def test_entities_are_never_expanded(tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    for entity in (f'SYSTEM "{(tmp_path / "private.txt").as_uri()}"', '"private words"'):
        xml = XML.replace("<Mission ", f"<!DOCTYPE Mission [<!ENTITY e {entity}>]><Mission ")
        with pytest.raises(InputError, match="does not expand entities") as raised:
            parse_mission(xml.replace("Café", "&e;"))
        assert "private words" not in str(raised.value)


@pytest.mark.parametrize(
    ("toml", "expected_message"),
    [
        ("\ntickcost = 1", "2: unknown key 'tickcost'; did you mean 'tick_cost'"),
        ("tick_cost = -0.01", "1: tick_cost: expected a number from 0"),
        ("tick_cost = ", " malformed TOML"),
        ("\ntick_cost = one\n", "2: malformed TOML"),
        ('success = "last-subgoal"', "1: success: this rule needs"),
        ('[subgoals]\nname = "a"', "1: subgoals: start each subgoal with"),
        (make_subgoals_toml(a='hold = "apple"', b='hold = "aple"'), "6: hold: .*did you mean 'apple'"),
        (make_subgoals_toml(a='hold = "apple"\ntick_cost = 1'), "4: tick_cost is misplaced"),
        (
            make_subgoals_toml(a='hold = "apple"\ntouch = "stone"'),
            "1: a subgoal needs a name and exactly one",
        ),
        (make_subgoals_toml(a='hold = "apple"') * 2, "5: name: must be unique"),
        (make_subgoals_toml(a='hold = " "'), "3: hold: must not be empty"),
        (make_subgoals_toml(a="region = {x = [1]}"), r"3: x: expected numbers as in \[from, to\]"),
        (make_subgoals_toml(a="finish = true"), " a subgoal with finish"),
        ("[start]\nx = [1, 2]\navoid = [[1, 0], [2, 0]]", r" \[start\] has no cell left"),
    ],
)
def test_toml_error_includes_the_key_and_line_number(toml, expected_message):
    with pytest.raises(InputError, match=rf"^room\.toml:{expected_message}"):
        make_room_mission(toml=toml)


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("two-rom", "did you mean 'two-room'"), ("absent.xml", "cannot read absent.xml"), ("..", "directory")],
)
def test_missing_mission_is_rejected(name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_mission(name)


INVALID_VALUES = [
    "",
    "0",
    "-1",
    "1e99",
    "true",
    "[]",
    "[[]]",
    "{}",
    "{a = 1}",
    "[1, 2]",
    '"x"',
    "nan",
    "2020-01-01",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_any_invalid_value_loads_or_raises_input_error(data):
    built_in = load_mission("two-room-random")
    xml, toml, value = built_in.xml_text, built_in.toml_text, data.draw(st.sampled_from(INVALID_VALUES))
    if data.draw(st.booleans()):
        start, end = data.draw(st.sampled_from([match.span() for match in re.finditer(r'(?<==")[^"]*', xml)]))
        xml = xml[:start] + value + xml[end:]
    else:
        start, end = data.draw(st.sampled_from([match.span() for match in re.finditer(r"(?<= = ).*", toml)]))
        toml = toml[:start] + value + toml[end:]
    try:
        assert parse_mission(xml, toml).max_ticks > 0
    except InputError as error:
        assert re.match(r"mission\.(xml|toml):", str(error))
