from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxhint.core.environments import spec_of
from jaxhint.core.member import Member
from jaxhint.data import bundled, tallies
from jaxhint.data.corpus import described_actions
from jaxhint.data.pairs import draw_spans, group_by, make_pairs
from jaxhint.language import fitting, models
from jaxhint.language.fitting import ClassifierFit, DecoderFit, score_classifier
from jaxhint.language.narration import write_hints
from jaxhint.learners.ppo import PPO
from jaxhint.losses import released_potential
from jaxhint.methods.collecting import shaping_for
from jaxhint.rewards.shaping import HintShaping
from jaxhint.settings import Settings

UP, RIGHT, LEFT, DOWN = 2, 3, 4, 5


def fitted(job):
    while not job.finished:
        job.advance()
    return job.export()[0]


@pytest.fixture(scope="module")
def classifier():
    return fitted(ClassifierFit(Member("R", 0, Settings())))


@pytest.fixture(scope="module")
def decoder():
    return fitted(DecoderFit(Member("H", 0, Settings(decoder={"updates": 60}))))


def test_r_learns_directions(classifier):
    assert (
        classifier("climb down the ladder", [DOWN] * 9)
        > 0.5
        > classifier("climb down the ladder", [LEFT] * 9)
    )
    assert classifier("go left", [LEFT] * 9) > 0.5 > classifier("go left", [RIGHT] * 9)


@pytest.mark.parametrize(
    ("sentence", "fitting", "wrong"),
    [
        ("left then right", [LEFT, RIGHT], [RIGHT, LEFT]),
        ("right then left", [RIGHT, LEFT], [LEFT, RIGHT]),
        ("climb up after you go left", [LEFT, UP], [UP, LEFT]),
        ("do not go left", [RIGHT], [LEFT]),
        ("go down, not up", [DOWN], [UP]),
        ("leftwards", [LEFT], [RIGHT]),
    ],
)
def test_r_reads_order_negation_and_new_forms_of_words(classifier, sentence, fitting, wrong):
    margin = 0.15 if "after" in sentence else 0.3  # R is less sure when the later move comes first
    assert (
        classifier(sentence, np.repeat(fitting, 12))
        > classifier(sentence, np.repeat(wrong, 12)) + margin
    )


def test_the_papers_r_sees_no_order():
    settings = Settings(classifier={"actions": "frequencies", "updates": 20, "pairs": 2000})
    r = fitted(ClassifierFit(Member("R", 0, settings)))
    assert r("left then right", [LEFT, RIGHT]) == r("left then right", [RIGHT, LEFT])


def test_a_pretrained_encoder_tells_apart_words_that_r_has_never_seen(monkeypatch):
    def embed(sentences):
        return np.float32([[len(text) / 9, "left" in text] for text in sentences])

    for module in (fitting, models):
        monkeypatch.setattr(module, "embed", embed)
    settings = Settings(classifier={"text_encoder": "minilm", "updates": 20, "pairs": 2000})
    r = fitted(ClassifierFit(Member("R", 0, settings)))
    assert r("xyzzy", [LEFT]) != r("xyzzyqqqqq", [LEFT])


def test_a_tally_grown_by_steps_tells_early_actions_from_late():
    actions, tally = np.array([LEFT, LEFT, RIGHT, RIGHT]), np.zeros(54)
    for action in actions:
        tally = tallies.extended(tally, action)
    np.testing.assert_allclose(tallies.tally_spans(np.r_[UP, actions][None], 1, 5, 3), [tally])
    left = tallies.frequencies(tally).reshape(3, 18)[:, LEFT]
    np.testing.assert_allclose(left, [74 / 84, 1 / 2, 10 / 84], rtol=1e-5)


def test_r_from_bundled_data_ranks_human_sentences(classifier, learn_data):
    assert score_classifier(classifier, described_actions(str(learn_data))[1])["ranking"] >= 0.70


def test_r_from_human_data_meets_its_targets(learn_data):
    about = fitted(ClassifierFit(Member("R", 0, Settings(data=str(learn_data))))).about
    assert about["accuracy"] >= 0.80 and about["ranking"] >= 0.79


def test_pairs_follow_the_released_recipe():
    corpus, rng = described_actions(None)[0], np.random.default_rng(0)
    spans = draw_spans(corpus, 400, rng)
    pairs = make_pairs(spans, rng)
    assert (corpus.clip[spans.own] != corpus.clip[spans.other]).all()
    assert (spans.frequencies[:, 2:6].sum(1) >= 5 / 150 - 1e-6).all()
    assert pairs.related.sum() == 400
    assert (pairs.sentence[400:] != spans.own).sum() == 200 == (pairs.frequencies > 0).all(1).sum()
    np.testing.assert_allclose(pairs.frequencies.sum(1), 1, atol=1e-5)


def test_groups_hold_each_index_once():
    labels = np.array([7, 3, 7, 7, 3, 9])
    groups = group_by(labels, 2, np.random.default_rng(0))
    assert sorted(groups.ravel()) == [-1, -1, 0, 1, 2, 3, 4, 5]
    assert np.where(groups < 0, -1, labels[groups]).tolist() == [[3, 3], [7, 7], [7, -1], [9, -1]]


def test_h_decodes_greedily_or_by_seed(decoder):
    frames = bundled.render_frames()[0][:20, 0]
    greedy, attention = decoder.attend(frames)
    assert greedy == decoder(frames, seed=1) and greedy[17:18] == decoder(frames[17:18])
    assert (
        decoder(frames, 1.0, seed=1) == decoder(frames, 1.0, seed=1) != decoder(frames, 1.0, seed=2)
    )
    assert all(hint and "<" not in hint for hint in decoder(frames, 3.0))
    np.testing.assert_allclose(attention.sum((2, 3)), 1, atol=1e-5)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_a_share_of_ssi_hints_is_swapped(noise):
    member, own = Member("SSI", 0, Settings(ssi={"noise": noise})), [str(i) for i in range(1000)]
    hints = write_hints(member, own, None, np.arange(1000), stream=0)
    assert np.mean(np.array(hints) != own) == pytest.approx(noise, abs=noise / 6)


def shaping(classifier, hint, settings, weight, xi) -> HintShaping:
    member = Member("extlang", 0, settings, hint=hint)
    return shaping_for(member, PPO.create(member, spec_of(member)), classifier, weight, xi)


@jax.jit
def apply(stage, **experience):
    return stage(jax.random.key(0), np.ones((3, 1)), SimpleNamespace(**experience))


def shaped(stage, actions, first, hints=None, **last_step):
    ends = {
        name: np.array([[0], [0], [last_step.get(name, 0)]], bool)
        for name in ("terminated", "truncated", "true_rewards")
    }
    actions, first = np.array(actions)[:, None], np.array(first, bool)[:, None]
    stage, rewards, _ = apply(stage, actions=actions, first=first, hints=hints, **ends)
    return stage, np.asarray(rewards[:, 0] - 1)


@pytest.mark.parametrize("potential", ["probability", "released"])
def test_shaping_follows_equation_4_across_rollouts_and_episodes(classifier, potential):
    settings = Settings(
        ppo={"envs": 1, "gamma": 0.9}, shaping={"potential": potential, "lost_life": "keeps"}
    )
    stage = shaping(classifier, "go left", settings, weight=2, xi=0)

    def phi(*actions):
        probability = classifier("go left", actions)
        return released_potential(probability) if potential == "released" else probability

    stage, early = shaped(stage, [UP, LEFT, LEFT], [1, 0, 0])
    _, late = shaped(stage, [DOWN, RIGHT, LEFT], [0, 1, 0])
    expected = [
        0,
        0.9 * phi(UP, LEFT) - phi(UP),
        0.9 * phi(UP, LEFT, LEFT) - phi(UP, LEFT),
        0.9 * phi(UP, LEFT, LEFT, DOWN) - phi(UP, LEFT, LEFT),
        0,
        0.9 * phi(RIGHT, LEFT) - phi(RIGHT),
    ]
    np.testing.assert_allclose([*early, *late], 2 * np.array(expected), atol=1e-4)


def test_the_peer_potential_subtracts_a_mismatched_hint_and_ssi_brings_its_own(classifier):
    stage = shaping(classifier, "", Settings(ppo={"envs": 1, "gamma": 1}), 1, xi=0.5)
    stage = stage.replace(peers=classifier.encode(["go right"]))
    hints = classifier.encode(["go left", "not read", "not read"])[:, None]

    def phi(*actions):
        return classifier("go left", actions) - 0.5 * classifier("go right", actions)

    _, rewards = shaped(stage, [RIGHT, LEFT, LEFT], [1, 0, 0], hints)
    assert rewards.sum() == pytest.approx(phi(RIGHT, LEFT, LEFT), abs=1e-4)


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ({"terminated": 1}, 0),
        ({"terminated": 1, "true_rewards": 1}, 1),
        ({"truncated": 1}, 1),
        ({"terminated": 1, "truncated": 1}, 1),  # a segment of SSI
    ],
)
def test_only_a_lost_life_forfeits_the_hint_reward(classifier, ending, kept):
    stage = shaping(classifier, "go left", Settings(ppo={"envs": 1, "gamma": 0.9}), 1, xi=0)
    _, rewards = shaped(stage, [LEFT] * 3, [1, 0, 0], **ending)
    assert (potential := classifier("go left", [LEFT] * 3)) > 0.5
    assert rewards @ 0.9 ** np.arange(3) == pytest.approx(kept * 0.9**3 * potential, abs=1e-4)


def test_a_whole_games_actions_reach_r_under_their_names(classifier):
    settings = Settings(env="Freeway-v5", ppo={"envs": 1, "gamma": 1})
    stage = shaping(classifier, "go down", settings, 1, xi=0)
    _, rewards = shaped(stage, [2, 2, 1], [1, 0, 0])  # Freeway has only NOOP, UP and DOWN
    assert rewards.sum() == pytest.approx(classifier("go down", [DOWN, DOWN, UP]), abs=1e-4)


def test_r_survives_corrupted_descriptions_with_the_peer_loss(classifier):
    settings = Settings(classifier={"updates": 150, "noise": 0.4, "xi": 0.2})
    noisy = fitted(ClassifierFit(Member("R", 0, settings)))
    assert 0.75 < noisy.about["ranking"] < classifier.about["ranking"]
