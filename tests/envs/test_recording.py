import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxhint.envs.ale import ACTION_NAMES
from jaxhint.envs.recording import parse_actions, record_start
from jaxhint.errors import InputError

GAME = "montezuma_revenge"


def test_names_numbers_and_repeats():
    assert parse_actions(" left * 2,3\r\nFIRE, 17*2 ,") == [4, 4, 3, 1, 17, 17]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 17), st.integers(1, 9)), min_size=1),
    st.text(", \n", min_size=1),
)
def test_written_actions_read_back(runs, separator):
    text = separator.join(f"{ACTION_NAMES[action]}*{count}" for action, count in runs)
    assert parse_actions(text) == [action for action, count in runs for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" , ", "no actions"),
        ("UP LEFFT", "item 2 .* did you mean 'LEFT'"),
        ("18", "18 is not an action from 0 to 17"),
        ("-1", "-1 is not an action"),
        ("UP*0", "whole number from 1"),
        ("UP*", "whole number from 1"),
        ("UP*99999 UP*2", "limit of 100,000"),
    ],
)
def test_bad_actions(text, message):
    with pytest.raises(InputError, match=message):
        parse_actions(text)


def test_a_recording_can_continue_from_another():
    on_ladder = record_start(GAME, parse_actions("DOWN*4"))
    assert 192 < on_ladder.ram[43] < 235
    back_up = record_start(GAME, parse_actions("UP*12"), frame_skip=2, start=on_ladder)
    assert [back_up.ram[address] for address in (3, 42, 43)] == [1, 77, 235]


def test_a_recording_that_ends_the_game_is_refused():
    with pytest.raises(InputError, match=r"the game ends at action \d+ of 400"):
        record_start(GAME, parse_actions("LEFT*400"))
