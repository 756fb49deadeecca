import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxhint.errors import InputError
from jaxhint.sweep.config import KEYS, Run, load_study, parse_overrides, presets
from jaxhint.sweep.grid import expand
from jaxhint.sweep.memory import member_bytes
from jaxhint.sweep.waves import core_shares, plan

CLEAN = 'env = "Pong-v5"\nmethods = ["true"]\nsteps = 500000\n# réglage\n[ppo]\nclip = 0.1\n'
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def study(*arguments, preset="quickstart"):
    return load_study(preset, parse_overrides(arguments))


@pytest.mark.parametrize("text", ["5e5", "500_000", " 500000 ", "500000.0"])
def test_steps_as_people_type_them(text):
    assert study(f"steps={text}").variants[0].steps == 500_000


@seeded
@given(
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", " \n\n", "\t\r\n  "]),
    number=st.sampled_from(["500000", "5e5", "500_000"]),
    pad=st.sampled_from(["", " "]),
)
def test_a_config_as_people_save_it(tmp_path_factory, mark, ending, number, pad):
    clean, messy = (tmp_path_factory.getbasetemp() / name for name in ("clean.toml", "messy.toml"))
    clean.write_text(CLEAN, encoding="utf-8")
    text = CLEAN.replace("500000", number).replace("v5", f"v5{pad}").replace('"true', f'"{pad}true')
    messy.write_bytes((mark + text.replace("\n", ending)).encode())
    assert load_study(messy, {}) == load_study(clean, {})


@settings(seeded, max_examples=400)
@given(
    key=st.sampled_from(KEYS),
    value=st.sampled_from(
        ["-1", "nan", "1e99", "[]", "[[]]", "{}", "{a=1}", "true", "[1,x]", "2020-01-01", "~x"]
    )
    | st.text(max_size=8),
)
def test_any_override_is_accepted_or_refused_in_one_line(key, value):
    try:
        loaded = study(f"{key}={value}")
    except InputError as error:
        assert key.split(".")[0] in str(error) and "\n" not in str(error)
    else:
        assert loaded.variants


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("steps=-5", "steps: should be greater than or equal to 1, not -5"),
        ("steps=1.5", "steps: should be a valid integer"),
        ("steps=500,000", "steps: should be a valid integer"),
        ("steps=[1,2]", "takes one value"),
        ("learning_rate=1", "unknown key 'learning_rate'; did you mean 'ppo.learning_rate'"),
        ("ppo.gamma=1.5", "ppo.gamma: should be less than or equal to 1"),
        ("seeds=[]", "seeds"),
        ("hints=[4]", "has 3, not 4"),
        ("env=Pong-v5", "'extlang' needs `tasks`"),
        ("ssi.hints=published", "need `data`"),
        ("reward_stages=os:sep", "cannot use 'os:sep'"),
        ("decoder.model=nowhere.npz", "nowhere.npz: no such file"),
        ("steps", "expected key=value"),
    ],
)
def test_bad_values_name_the_key_and_cause(argument, message):
    with pytest.raises(InputError, match=message):
        expand(study(argument))


def test_a_file_names_itself_in_errors_and_its_paths_are_relative_to_it(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "quickstart"\ntasks = "t.toml"\ndata = "learn"')
    loaded = load_study(path, {})
    assert (loaded.axes.tasks, loaded.variants[0].data) == (
        f"{tmp_path}/t.toml",
        f"{tmp_path}/learn",
    )
    for text, message in (
        ("[ppo]\nenvs = 0", "ppo.envs"),
        ('extends = "mine.toml"', "extends itself"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
            load_study(path, {})


def test_lists_survive_a_shell_that_removes_quotes():
    axes = study("methods=[true,noisy]", "tasks=[4,3-take]").axes
    assert (axes.methods, axes.tasks) == (("true", "noisy"), ("4", "3-take"))


def test_a_huge_sweep_is_refused_before_it_is_built():
    values = list(range(1, 1001))
    with pytest.raises(InputError, match="the limit is 100,000"):
        load_study("quickstart", {"xi": values, "ppo.clip": values, "seeds": values})


def test_a_method_is_not_repeated_over_settings_that_it_ignores():
    members = expand(
        study("seeds=[0]", "shaping.weight=[0.5,1,2]", "network.channels=[[4,4,4],[8,8,8]]")
    )
    assert [m.method for m in members].count("sparse") == 2
    assert len(members) == 2 + 6 + 6 + 1  # the follower has its own network


def test_hints_rotate():
    members = expand(study("hints=rotate", "seeds=[0]", "methods=sparse", preset="learn45"))
    assert [m.task.hints.index(m.hint) for m in members] == [0, 1, 2] * 5


@pytest.mark.parametrize("preset", [name for name in presets() if name != "tie-breaking"])
def test_every_preset_expands(preset):
    sizes = {"learn45": 525, "learn45-paper": 525, "quickstart": 4, "peer-cartpole": 1060}
    count = len(expand(study(preset=preset)))
    assert count == sizes[preset] if preset in sizes else count > 0


def test_a_finished_study_needs_no_processes():
    assert core_shares([], Run(parallel=2)) == []


def test_waves_share_shapes_and_fit_in_memory():
    members = expand(
        study("ppo.clip=[0.1,0.2,0.3]", "ppo.envs=[4,8]", "seeds=[0,1]", preset="ppo-classic")
    )
    assert [len(wave) for wave in plan(members, Run(parallel=1))] == [6, 6]
    tight = Run(parallel=1, memory_gb=2.1 * max(map(member_bytes, members)) / 2**30)
    assert {len(wave) for wave in plan(members, tight) if wave[0].settings.ppo.envs == 8} == {2}
