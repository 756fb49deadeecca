"""A competent Pong policy in a few minutes, for timing trained play: a clone of a scripted player.

python benchmarks/pong_player.py DIR    # the policy is saved in DIR/policies
"""

import sys
from pathlib import Path

import numpy as np

import jaxhint
from jaxhint.envs.pool import Games
from jaxhint.settings import Atari

BALL_Y, PADDLE_Y = 54, 51  # in RAM
NOOP, UP, DOWN = 0, 2, 3

if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    game = Games("Pong-v5", range(8), Atari(frame_stack=4))
    game.reset()
    observations, labels, actions, previous = [], [], np.zeros(8, np.int32), 0
    for _ in range(1500):
        step = game.step(actions)
        gap = step.ram[:, BALL_Y].astype(int) - step.ram[:, PADDLE_Y] - 8
        # Aiming a step ahead damps the paddle's overshoot.
        aim, previous = 2 * gap - previous, gap
        chosen = np.select([step.ram[:, BALL_Y] == 0, aim > 6, aim < -6], [NOOP, DOWN, UP], NOOP)
        observations.append(step.observation)
        labels.append(chosen)
        actions = np.where(rng.random(8) < 0.05, rng.choice([UP, DOWN], 8), chosen)
    np.savez_compressed(
        folder / "script.npz",
        observations=np.stack(observations, 1).reshape(-1, 4, 84, 84),
        actions=np.stack(labels, 1).ravel(),
    )
    cloning = {"demonstrations": folder / "script.npz"}
    sizes = {"seeds": [0], "steps": 96_000, "eval_episodes": 2, "run": {"video": False}}
    jaxhint.train("peer-bc", env="Pong-v5", methods="bc", cloning=cloning, out=folder, **sizes)
