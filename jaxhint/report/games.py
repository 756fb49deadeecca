"""Human-normalised scores, and rliable's measures of them across games (Agarwal et al., 2021)."""

import csv
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxhint.envs.names import bare_name
from jaxhint.report import statistics
from jaxhint.report.arms import Arm, group_by
from jaxhint.report.baseline import Match
from jaxhint.report.statistics import Design, Estimate

SOURCE = "Wang et al. (2016) and Badia et al. (2020): up to 30 idle frames, and 108,000 in a game"


@functools.cache
def _references() -> dict[str, tuple[float, float]]:
    with Path(__file__).with_name("human_scores.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {bare_name(row["game"]): (float(row["random"]), float(row["human"])) for row in rows}


def human_normalised(env: str | None, score: float | None) -> float | None:
    """0 for random play and 1 for a human's; None outside the 57 games."""
    if score is None or not (known := _references().get(bare_name(env or ""))):
        return None
    return (score - known[0]) / (known[1] - known[0])


@dataclass(frozen=True)
class Aggregate:
    """One arm's runs on several games, each of which weighs the same."""

    label: str
    scores: Mapping[str, np.ndarray]  # normalised, by game
    baseline: "Aggregate | None" = None

    @property
    def _runs(self) -> np.ndarray:
        return np.concatenate(list(self.scores.values()))

    @property
    def _design(self) -> Design:
        return Design(tuple(map(len, self.scores.values())), tuple(self.scores))

    @property
    def measures(self) -> dict[str, Estimate | None]:
        runs, design = self._runs, self._design
        return {
            "IQM": statistics.estimate(statistics.iqm, runs, design),
            "mean": statistics.estimate(statistics.mean, runs, design),
            "optimality gap": statistics.estimate(statistics.mean, 1 - runs.clip(max=1), design),
            "probability of improvement": self._improvement(),
        }

    def profile(self, thresholds: np.ndarray) -> np.ndarray:
        """[3, thresholds]: the share of runs that score above each, and its interval."""
        return statistics.bootstrap(statistics.mean, self._runs[:, None] > thresholds, self._design)

    def _improvement(self) -> Estimate | None:
        """That a run beats one of the baseline's on the same game; a tie counts half."""
        if self.baseline is None:
            return None
        rng, chances = np.random.default_rng(0), []

        def resampled(count: int) -> np.ndarray:
            drawn = rng.multinomial(count, np.full(count, 1 / count), statistics.RESAMPLES)
            return np.vstack([np.ones(count), drawn]) / count

        for game, own in self.scores.items():
            wins = (1 + np.sign(own[:, None] - self.baseline.scores[game])) / 2
            chances.append((resampled(len(own)) @ wins * resampled(wins.shape[1])).sum(1))
        value, *resamples = np.mean(chances, 0)
        low, high = np.percentile(resamples, [2.5, 97.5])
        return Estimate(float(value), (low, high) if min(self._design.sizes) > 1 else None)


def across_games(arms: Sequence[Arm], matches: Mapping[Arm, Match]) -> list[Aggregate]:
    """Over the games that every arm with several has finished."""
    known = [arm for arm in arms if arm.finished and human_normalised(arm.game, 0) is not None]
    groups = {k: v for k, v in group_by(known, lambda arm: arm.label).items() if len(v) > 1}
    shared = set.intersection(*({a.game for a in v} for v in groups.values())) if groups else ()
    if len(shared) < 2:
        return []
    scores = {
        label: {
            str(arm.game): np.array([human_normalised(arm.game, m.score) for m in arm.finished])
            for arm in alike
            if arm.game in shared
        }
        for label, alike in groups.items()
    }
    bases = {arm.label: match.baseline.label for arm, match in matches.items()}
    return [
        Aggregate(label, own, Aggregate(base, scores[base]) if base in scores else None)
        for label, own in scores.items()
        for base in [bases.get(label, "")]
    ]
