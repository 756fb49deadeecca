"""The methods of each `experiment`."""

from jaxhint.experiments import co_training, hints, peer_bc, peer_rl, replay
from jaxhint.experiments.recipe import Method, Recipe
from jaxhint.training.member import Member

RECIPES: dict[str, Recipe] = {
    "ppo": {**hints.METHODS, **peer_rl.PPO_METHODS},
    "dqn": peer_rl.DQN_METHODS,
    "replay": replay.METHODS,
    "cloning": peer_bc.METHODS,
    "co-training": co_training.METHODS,
}


def method_of(member: Member) -> Method:
    return RECIPES[member.settings.experiment][member.method]
