"""Time one PPO agent on an EnvPool Atari game, beside Stable-Baselines3 and SBX.

    python benchmarks/atari_ppo.py --sb3 PYTHON [--sbx PYTHON] [--job JOB] [--games Pong ...]

Every side has the same emulator, network and batch sizes, four epochs, and all the cores.
  standard   the preset `ppo-atari`: 8 × 128 steps, 4 minibatches, the Nature CNN on 4 frames
  recurrent  the same batch on one frame of Montezuma. Ours has a GRU and pays for hint shaping;
             sb3-contrib's RecurrentPPO has one LSTM of the same width, and no hints
  paper      1 × 64 steps and 8 minibatches on one frame of Montezuma, feed-forward
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import harness
import numpy as np

MONTEZUMA = "MontezumaRevenge"
# environments, rollout, minibatches, stacked frames
JOBS = {"standard": (8, 128, 4, 4), "recurrent": (8, 128, 4, 1), "paper": (1, 64, 8, 1)}


def round_steps(options):
    return 256 if options.job == "paper" else 1024 * options.updates


def jaxhint(options):
    from jaxhint import runtime
    from jaxhint.core.models import Agent
    from jaxhint.methods.registry import method_of
    from jaxhint.sweep.config import Run, load_study
    from jaxhint.sweep.grid import expand
    from jaxhint.sweep.manifest import checksums
    from jaxhint.sweep.workspace import FolderWorkspace

    runtime.prepare()
    envs, rollout, minibatches, stack = JOBS[options.job]
    overrides = {
        "env": f"{options.game}-v5",
        "atari": {"frame_stack": stack},
        "ppo": {"envs": envs, "rollout": rollout, "minibatches": minibatches},
        "initial_policy": options.policy,
    }
    if options.policy:
        overrides["network.edges"] = Agent.load(options.policy).policy.network.edges
    if options.job == "recurrent":
        overrides |= {"env": None, "tasks": ["key"], "methods": ["extlang"], "network.gru": 128}
    (member,) = expand(load_study("ppo-atari", overrides))
    with tempfile.TemporaryDirectory() as folder:
        workspace = FolderWorkspace(Path(folder), checksums(member.settings), Run(progress=False))
        job = method_of(member).build([member], workspace)
    job.advance()
    job.advance()
    yield
    while True:
        target = job.steps + round_steps(options)
        while job.steps < target:
            job.advance()
        yield round_steps(options)


def vec_env(options):
    """EnvPool as a Stable-Baselines3 VecEnv, with jaxhint's own options."""
    import envpool
    from stable_baselines3.common.vec_env import VecEnv

    envs, _, _, stack = JOBS[options.job]
    pool = envpool.make_gymnasium(
        f"{options.game}-v5", num_envs=envs, stack_num=stack, episodic_life=True, reward_clip=True
    )

    class Pool(VecEnv):
        def reset(self):
            return pool.reset()[0]

        def step_async(self, actions):
            pool.send(actions)

        def step_wait(self):
            observation, reward, terminated, truncated, _ = pool.recv()
            done = terminated | truncated
            if done.any():
                ids = np.flatnonzero(done).astype(np.int32)
                observation[done] = pool.step(np.zeros_like(ids), ids)[0]
            return observation, reward, done, [{} for _ in done]

        def get_attr(self, name, indices=None):
            return [None] * envs

        close = set_attr = env_method = env_is_wrapped = get_attr

    return Pool(envs, pool.observation_space, pool.action_space)


def learn(algorithm, policy, options, **extra):
    envs, rollout, minibatches, _ = JOBS[options.job]
    sizes = {"n_steps": rollout, "batch_size": envs * rollout // minibatches, "n_epochs": 4}
    rates = {"learning_rate": 2.5e-4, "clip_range": 0.1, "ent_coef": 0.01}
    model = algorithm(policy, vec_env(options), **sizes, **rates, **extra).learn(envs * rollout)
    yield
    while True:
        model.learn(round_steps(options), reset_num_timesteps=False)
        yield round_steps(options)


def sb3(options):
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(harness.CORES)
    if options.job != "recurrent":
        return learn(PPO, "CnnPolicy", options)
    from sb3_contrib import RecurrentPPO

    one_lstm = {"lstm_hidden_size": 128, "shared_lstm": True, "enable_critic_lstm": False}
    return learn(RecurrentPPO, "CnnLstmPolicy", options, policy_kwargs=one_lstm)


def sbx(options):
    from sbx import PPO

    return learn(PPO, "CnnPolicy", options)


SIDES = {side.__name__: side for side in (jaxhint, sb3, sbx)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", choices=JOBS, default="standard")
    parser.add_argument("--games", nargs="+", default=["Pong"], help="for the standard job")
    parser.add_argument("--updates", type=int, default=2, help="in a round")
    parser.add_argument(
        "--policy", help="start ours from this trained policy, whose frames vary more"
    )
    options = harness.parse(__doc__, SIDES, parser)
    ratios = []
    for options.game in options.games if options.job == "standard" else [MONTEZUMA]:  # noqa: B020
        ratios.append(harness.compare(f"{options.job} job, {options.game}", SIDES, options))
    if len(ratios) > 1 and all(ratios):
        print(f"geometric mean against the fastest peer: {statistics.geometric_mean(ratios):.2f}")
