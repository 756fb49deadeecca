import itertools

import pytest
from PIL import Image

from jaxhint.report import draw_curves
from jaxhint.report.arms import gather
from jaxhint.report.panels import by_game
from jaxhint.report.plots import learning_figure, scores_figure


@pytest.fixture
def sweep(make_run):
    members = [{"method": "true", "ignores": ["noise", "xi"], "final": 200, "return_sum": 2000}]
    for (noise, level), xi in itertools.product({0.1: 190, 0.4: 20}.items(), range(6)):
        settings = {"noise": noise, "xi": xi}
        members.append(
            {"method": "peer", "settings": settings, "final": level, "return_sum": 10 * level}
        )
    return by_game(gather([make_run(members, env="CartPole-v0")]))


def test_many_arms_get_a_panel_for_each_noise_rate(sweep):
    assert [panel.shared for panel in sweep] == [{"noise": 0.1}, {"noise": 0.4}]
    for panel in sweep:
        assert list(map(panel.label, panel.arms)) == ["true", *(f"peer xi={x}" for x in range(6))]


def test_shared_axes_hold_every_panels_scores(sweep):
    limits = {axes.get_ylim() for axes in learning_figure(sweep).axes}
    limits |= {axes.get_xlim() for axes in scores_figure(sweep).axes}
    assert len(limits) == 2
    assert all(low < 20 and high > 200 for low, high in limits)


def test_names_are_drawn_as_they_are(make_run, tmp_path):
    run = make_run([{"method": "_hidden", "task": r"$\frac{$"}])
    figure = learning_figure(by_game(gather([run])))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_hidden"]
    assert figure.axes[0].get_title() == r"Task $\frac{$"
    draw_curves([run], tmp_path / "curves.png")  # as mathematics, the title would not parse
    with Image.open(tmp_path / "curves.png") as image:
        assert image.width > 1000
