"""Time PPO on an EnvPool Atari game, beside Stable-Baselines3, SBX and a plain PyTorch loop.

    python benchmarks/atari_ppo.py [--sb3 PYTHON] [--sbx PYTHON] [--torch PYTHON] [--job JOB]

Every side has the same emulator, network, batch sizes and epochs, and all the cores.
  standard     the preset `ppo-atari`: 8 × 128 steps, 4 minibatches, the Nature CNN on 4 frames
  accelerator  the preset `atari-accelerator`: 128 × 64 steps, 2 epochs of 8 minibatches. Ours and
               the PyTorch loop compute in bfloat16
  recurrent    the standard batch on one frame of Montezuma. Ours has a GRU and pays for hint
               shaping; sb3-contrib's RecurrentPPO has one LSTM of the same width, and no hints
  learn45      `--members` of that preset, in waves and from its saved starts, beside one
               RecurrentPPO on each core, with the same 8 × 32 steps from Montezuma's power-on
  paper        1 × 64 steps and 8 minibatches on one frame of Montezuma, feed-forward
"""

import argparse
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import harness
import numpy as np

MONTEZUMA = "MontezumaRevenge"
LEARNING_RATE, CLIP, ENTROPY_WEIGHT = 2.5e-4, 0.1, 0.01


class Job(NamedTuple):
    preset: str
    envs: int
    rollout: int
    minibatches: int = 4
    epochs: int = 4
    frame_stack: int = 1
    recurrent: bool = False


JOBS = {
    "standard": Job("ppo-atari", 8, 128, frame_stack=4),
    "accelerator": Job("atari-accelerator", 128, 64, minibatches=8, epochs=2, frame_stack=4),
    "recurrent": Job("ppo-atari", 8, 128, recurrent=True),
    "learn45": Job("learn45", 8, 32, recurrent=True),
    "paper": Job("ppo-atari", 1, 64, minibatches=8),
}


def job_of(options):
    job = JOBS[options.job]
    return job._replace(envs=options.envs or job.envs, rollout=options.rollout or job.rollout)


def round_steps(options):
    job = job_of(options)
    return job.envs * job.rollout * (4 if options.job == "paper" else options.updates)


def jaxhint(options):
    from jaxhint import runtime
    from jaxhint.core.models import Agent
    from jaxhint.sweep import speed, waves
    from jaxhint.sweep.config import load_study

    runtime.prepare()
    job = job_of(options)
    overrides = {
        "atari": {"frame_stack": job.frame_stack},
        "ppo": {name: getattr(job, name) for name in ("envs", "rollout", "minibatches", "epochs")},
        "initial_policy": options.policy,
    }
    if options.policy:
        overrides["network.edges"] = Agent.load(options.policy).policy.network.edges
    if not job.recurrent:
        overrides["env"] = f"{options.game}-v5"
    else:  # R is as quick to use however little it has learned
        overrides |= {"methods": ["extlang"], "classifier": {"pairs": 2000, "updates": 20}}
    if options.job == "recurrent":
        overrides |= {"env": None, "tasks": ["key"], "network.gru": 128}
    study = load_study(job.preset, overrides)
    members = speed.population(study, options.members if options.job == "learn45" else 1)
    planned = waves.plan(members, study.axes.run)[: waves.threads_for(study.axes.run)]
    with ExitStack() as stack, ThreadPoolExecutor(len(planned)) as threads:
        jobs = speed.start_jobs(planned, stack)
        yield
        while True:
            taken = threads.map(harness.advance, jobs, [round_steps(options)] * len(jobs))
            yield sum(len(wave) * steps for wave, steps in zip(planned, taken, strict=True))


def make_pool(options):
    import envpool

    job = job_of(options)
    return envpool.make_gymnasium(
        f"{options.game}-v5",
        num_envs=job.envs,
        num_threads=min(job.envs, len(os.sched_getaffinity(0))),
        stack_num=job.frame_stack,
        episodic_life=True,
        reward_clip=True,
    )


def vec_env(options):
    """EnvPool as a Stable-Baselines3 VecEnv, with jaxhint's own options."""
    from stable_baselines3.common.vec_env import VecEnv

    envs, pool = job_of(options).envs, make_pool(options)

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
    job = job_of(options)
    samples = job.envs * job.rollout
    sizes = {"n_steps": job.rollout, "batch_size": samples // job.minibatches}
    rates = {"learning_rate": LEARNING_RATE, "clip_range": CLIP, "ent_coef": ENTROPY_WEIGHT}
    model = algorithm(policy, vec_env(options), n_epochs=job.epochs, **sizes, **rates, **extra)
    model.learn(samples)
    yield
    while True:
        model.learn(round_steps(options), reset_num_timesteps=False)
        yield round_steps(options)


def sb3(options):
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(harness.CORES)
    if not job_of(options).recurrent:
        return learn(PPO, "CnnPolicy", options)
    from sb3_contrib import RecurrentPPO

    one_lstm = {"lstm_hidden_size": 128, "shared_lstm": True, "enable_critic_lstm": False}
    return learn(RecurrentPPO, "CnnLstmPolicy", options, policy_kwargs=one_lstm)


def sbx(options):
    from sbx import PPO

    return learn(PPO, "CnnPolicy", options)


def torch(options):
    """Feed-forward PPO with its rollout on the device, as single-file EnvPool scripts have it."""
    import torch
    from torch import nn

    job, pool = job_of(options), make_pool(options)
    torch.set_num_threads(harness.CORES)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = options.job == "accelerator" and device == "cuda"
    layers = [nn.Conv2d(job.frame_stack, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    layers += [nn.Sequential(nn.Flatten(), nn.Linear(3136, 512))]
    heads = nn.Linear(512, int(pool.action_space.n) + 1)
    network = nn.Sequential(*(m for layer in layers for m in (layer, nn.ReLU())), heads).to(device)
    adam = torch.optim.Adam(network.parameters(), LEARNING_RATE, eps=1e-5)

    def predict(frames):
        with torch.autocast(device, torch.bfloat16, enabled=half):
            outputs = network(frames / 255).float()
        policy = torch.distributions.Categorical(logits=outputs[:, 1:], validate_args=False)
        return policy, outputs[:, 0]

    def put(array):
        return torch.as_tensor(array, device=device)

    @torch.no_grad()
    def collect(frames):
        rows = []
        for _ in range(job.rollout):
            policy, values = predict(frames)
            actions = policy.sample()
            seen, rewards, terminated, truncated, _ = pool.step(actions.int().cpu().numpy())
            outcome = put(rewards), put(~(terminated | truncated))
            rows.append((frames, actions, policy.log_prob(actions), values, *outcome))
            frames = put(seen)
        *taken, values, rewards, going_on = map(torch.stack, zip(*rows, strict=True))
        advantages, later, next_values = torch.zeros_like(values), 0, predict(frames)[1]
        for t in reversed(range(job.rollout)):
            bootstrap = 0.99 * going_on[t] * (next_values + 0.95 * later)
            advantages[t] = later = rewards[t] + bootstrap - values[t]
            next_values = values[t]
        return frames, [x.flatten(0, 1) for x in (*taken, advantages, advantages + values)]

    def descend(frames, actions, log_probs, advantages, returns):
        policy, values = predict(frames)
        ratios = (policy.log_prob(actions) - log_probs).exp()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        gain = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
        loss = 0.5 * (values - returns) ** 2 - gain - ENTROPY_WEIGHT * policy.entropy()
        adam.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        adam.step()

    frames, samples, updates = put(pool.reset()[0]), job.envs * job.rollout, 1
    while True:
        for _ in range(updates):
            frames, batch = collect(frames)
            for _ in range(job.epochs):
                for rows in torch.randperm(samples, device=device).chunk(job.minibatches):
                    descend(*(x[rows] for x in batch))
        heads.bias.sum().item()  # waits for the device
        yield updates * samples
        updates = round_steps(options) // samples


SIDES = {side.__name__: side for side in (jaxhint, sb3, sbx, torch)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", choices=JOBS, default="standard")
    parser.add_argument("--games", nargs="+", default=["Pong"], help="for jobs on four frames")
    parser.add_argument("--updates", type=int, default=2, help="in a round")
    parser.add_argument("--members", type=int, default=32, help="for learn45")
    parser.add_argument("--envs", type=int, help="in place of the job's")
    parser.add_argument("--rollout", type=int, help="in place of the job's")
    parser.add_argument(
        "--policy", help="start ours from this trained policy, whose frames vary more"
    )
    options = harness.parse(__doc__, SIDES, parser)
    if job_of(options).recurrent and (options.sbx or options.torch):
        parser.error("only sb3 has a recurrent policy")
    in_waves = ["jaxhint"] if options.job == "learn45" else []
    options.pinned = options.pinned or bool(in_waves)
    ratios = []
    for options.game in options.games if job_of(options).frame_stack > 1 else [MONTEZUMA]:  # noqa: B020
        title = f"{options.job} job, {options.game}"
        ratios.append(harness.compare(title, SIDES, options, unpinned=in_waves))
    if len(ratios) > 1 and all(ratios):
        print(f"geometric mean against the fastest peer: {statistics.geometric_mean(ratios):.2f}")
