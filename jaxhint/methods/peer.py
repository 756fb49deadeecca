"""PeerRL, on rewards that are flipped at random, and peer co-training."""

import dataclasses

from jaxhint.core.learner import Learner
from jaxhint.learners.co_training import CoTraining, SingleView
from jaxhint.learners.dqn import DQN
from jaxhint.methods.collecting import collect
from jaxhint.methods.method import Method, Methods


def noise_methods(learner: type[Learner], ignores: tuple[str, ...] = ()) -> Methods:
    """What any learner can do about noisy rewards."""
    true = Method(learner, collect, ("reward_stages",), ignores)
    noisy = dataclasses.replace(true, reads=("reward_stages", "noise"), noisy=True)
    return {
        "true": true,
        "noisy": noisy,
        "surrogate": dataclasses.replace(noisy, surrogate="known"),
        "surrogate-estimated": dataclasses.replace(noisy, surrogate="estimated"),
        "peer": dataclasses.replace(noisy, reads=(*noisy.reads, "xi"), peer="reward"),
    }


_DQN = noise_methods(DQN, ignores=("dqn.peer",))
DQN_METHODS: Methods = {**_DQN, "peer": dataclasses.replace(_DQN["peer"], ignores=(), peer="loss")}
CO_TRAINING_METHODS: Methods = {
    "single-view": Method(SingleView, collect, ("reward_stages",)),
    "co-training": Method(CoTraining, collect, ("reward_stages",)),
    "peer-co-training": Method(
        CoTraining, collect, ("reward_stages", "xi", "co_training"), peer="loss"
    ),
}
