"""Environments beyond Atari and CartPole: EnvPool's other families, and users' own."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import jaxhint
from jaxhint.envs.gymnasium_envs import GymnasiumEnvs, gymnasium_spec


class Corridor(gymnasium.Env):
    """Walk right for three cells. Its actions are -1 and 0, and its observation is nested."""

    action_space = spaces.Discrete(2, start=-1)
    observation_space = spaces.Dict(
        cell=spaces.Discrete(4, start=1),
        sensors=spaces.Tuple([spaces.Box(0, 9, (), np.float64), spaces.MultiBinary(2)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time = 1, 0
        return self.observe(), {}

    def step(self, action):
        assert action in (-1, 0)
        self.cell, self.time = self.cell + (action == 0), self.time + 1
        return self.observe(), float(self.cell == 4), self.cell == 4, self.time == 5, {}

    def observe(self):
        return {"cell": self.cell, "sensors": (np.float64(self.time), np.ones(2, np.int8))}


class Pictures(Corridor):
    observation_space = spaces.Box(0, 255, (40, 48, 3), np.uint8)

    def observe(self):
        return np.full((40, 48, 3), 60 * self.cell, np.uint8)


def pendulum():
    return gymnasium.make("Pendulum-v1")


def not_an_environment():
    return 7


@pytest.mark.parametrize(
    "env",
    [
        "MiniGrid-LavaGapS5-v0",  # a dict
        "FrozenLake-v1",  # one discrete value
        "MazeEasy-v0",  # an image, channels first
        f"{__name__}:Corridor",
        f"{__name__}:Pictures",
    ],
)
def test_it_trains_and_its_saved_policy_is_evaluated(tmp_path, tiny, env):
    summary = jaxhint.train("ppo-atari", tiny, env=env, out=tmp_path)
    (member,) = summary["members"]
    assert (member["status"], member["env"], member["steps"]) == ("finished", env, tiny["steps"])
    assert np.isfinite(member["mean_return"])
    (again,) = jaxhint.evaluate(tmp_path, episodes=2)
    assert np.isfinite(again["mean_return"])


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Pendulum-v1", "Pendulum-v1: its actions should be discrete, not Box"),
        (f"{__name__}:pendulum", "pendulum: its actions should be discrete, not Box"),
        (f"{__name__}:not_an_environment", "should return a Gymnasium environment, not 7"),
        (f"{__name__}:missing", "cannot use .*missing"),
        ("FrozenLak-v1", "did you mean 'FrozenLake-v1'"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_anything_is_written(tmp_path, tiny, env, message):
    with pytest.raises(jaxhint.InputError, match=message):
        jaxhint.train("ppo-atari", tiny, env=env, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_nested_spaces_become_a_flat_dict_and_episodes_restart_at_once():
    assert gymnasium_spec(f"{__name__}:Corridor").parts == (
        ("cell", (4,), "float32"),
        ("sensors/0", (1,), "float32"),
        ("sensors/1", (2,), "int8"),
    )
    with closing(GymnasiumEnvs(f"{__name__}:Corridor", [0, 1])) as envs:
        envs.reset()
        *_, goal, _, limit = (envs.step(np.array([0, 1])) for _ in range(5))
    assert (goal.reward.tolist(), goal.terminated.tolist()) == ([0, 1], [False, True])
    assert goal.final_observation["cell"].tolist() == [[0, 0, 0, 1]]
    assert goal.observation["sensors/0"].tolist() == [[3], [0]]
    assert (limit.truncated.tolist(), limit.terminated.any()) == ([True, False], False)
    assert limit.final_observation["sensors/0"].tolist() == [[5]]
