"""The sentence that a BabyAI or MiniGrid level sets for each episode, as a policy reads it."""

import functools
import re

import numpy as np

from jaxhint.envs.base import Environments, Observation, Spec, Step
from jaxhint.envs.wrappers import Wrapper

WORDS = (
    *("<other>", "a", "the", "go", "to", "pick", "up", "open", "put", "next", "then", "after"),
    *("and", "you", "your", "in", "front", "of", "behind", "on", "left", "right", "object"),
    *("ball", "box", "key", "door", "goal", "red", "green", "blue", "purple", "yellow", "grey"),
)
SHAPE = 9, len(WORDS)  # BabyAI's longest missions name eight things
_ARTICLES = ("a", "the")


@functools.lru_cache(maxsize=2**14)
def _count_words(text: bytes) -> np.ndarray:
    counts, phrase = np.zeros(SHAPE, np.uint8), 0
    for word in re.findall("[a-z]+", text.decode().lower()):
        phrase = min(phrase + (word in _ARTICLES), len(counts) - 1)
        counts[phrase, WORDS.index(word) if word in WORDS else 0] += 1
    return counts


def read_missions(missions: np.ndarray) -> np.ndarray:
    """EnvPool's bytes [N, length] to the words in each phrase, which an article opens."""
    texts = np.ascontiguousarray(missions, np.uint8).view(f"S{missions.shape[1]}").ravel().tolist()
    return np.array(list(map(_count_words, texts)), np.uint8).reshape(-1, *SHAPE)


def has_missions(spec: Spec) -> bool:
    return ("mission", SHAPE, "uint8") in spec.parts


class MissionControls(Wrapper):
    """Shows each environment the mission that its `hint_from` [N] asks for.

    Another mission is that of the environment's episode before.
    """

    def __init__(self, envs: Environments, hint_from: np.ndarray) -> None:
        super().__init__(envs)
        self._own, self._other = hint_from == "own", hint_from == "other"

    def reset(self) -> Observation:
        self._true = self._envs.reset()["mission"]
        self._shown = np.zeros_like(self._true)
        return self._opened(self._envs.reset(), np.ones(len(self._own), bool))

    def receive(self) -> Step:
        step = self._envs.receive()
        final = step.final_observation | {"mission": self._shown[step.game_over]}
        observation = self._opened(step.observation, step.game_over)
        return step._replace(observation=observation, final_observation=final)

    def _opened(self, observation: Observation, first: np.ndarray) -> Observation:
        self._shown[first & self._other] = self._true[first & self._other]
        self._true = observation["mission"]
        self._shown[self._own] = self._true[self._own]
        return observation | {"mission": self._shown.copy()}
