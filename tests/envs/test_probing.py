import re

import pytest

import jaxhint
from jaxhint.cli import main


@pytest.mark.parametrize(
    ("game", "line"),
    [
        ("montezuma_revenge", "RAM[43] follows the player up and down: from 235 to 203 with DOWN"),
        ("freeway", "RAM[14] follows the player up and down"),
        ("breakout", "RAM[72] follows the player across"),
    ],
)
def test_the_players_bytes_are_found(game, line):
    assert line in jaxhint.probe_ram(game)


def test_an_event_names_its_bytes(capsys):
    assert main(["ram", "montezuma_revenge", "LEFT*20"]) == 0
    assert re.search(r"a life is lost: .*RAM\[58] 5 to 4", capsys.readouterr().out)
    assert re.search(r"\+1 points: .*RAM\[103] 0 to 1", jaxhint.probe_ram("freeway", "UP*200"))


@pytest.mark.parametrize(
    ("actions", "verdict"),
    [
        ("DOWN*12", "the goal is met at action 8"),
        ("DOWN*2", "never met\n    y in 187..197: 0% of the time; it is 219 to 235"),
    ],
)
def test_a_goal_is_checked_against_actions(actions, verdict):
    assert verdict in jaxhint.probe_ram("down-ladder", actions)


def test_a_goal_is_checked_against_a_recording(tmp_path):
    jaxhint.make_start("montezuma_revenge", "DOWN*12", tmp_path / "way.npy")
    assert "the goal is met at frame" in jaxhint.probe_ram("down-ladder", tmp_path / "way.npy")
    with pytest.raises(jaxhint.InputError, match="recorded in montezuma_revenge, not in pong"):
        jaxhint.probe_ram("pong", tmp_path / "way.npy")
