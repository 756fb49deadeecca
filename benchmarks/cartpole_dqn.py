"""Time a population of CartPole DQN members against Stable-Baselines3 and rejax.

    python benchmarks/cartpole_dqn.py --sb3-python PYTHON --rejax-python PYTHON

All train a 3×16 ReLU network on batches of 32, with Adam and a soft target update at every step.
Each side runs this file in a fresh process under its own interpreter, and uses every core.
Start-up and compilation are not timed. Ours also pays for reward noise and the peer reward;
Stable-Baselines3 has no Double DQN, and so saves a forward pass.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

HIDDEN, BATCH, WARMUP, LEARNING_RATE, TARGET_RATE = (16, 16, 16), 32, 10, 1e-3, 0.01
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def jaxhint(members, steps):
    from concurrent.futures import ThreadPoolExecutor

    from jaxhint.runtime import prepare
    from jaxhint.settings import Settings
    from jaxhint.training.dqn import BLOCK, DQNJob
    from jaxhint.training.member import Member

    prepare()
    dqn = {"hidden": HIDDEN, "batch": BATCH, "warmup": WARMUP}
    dqn |= {"learning_rate": LEARNING_RATE, "target_rate": TARGET_RATE}
    settings = Settings(
        experiment="dqn", env="CartPole-v0", steps=BLOCK + steps, noise=0.2, dqn=dqn
    )
    population = [Member("peer", seed, settings) for seed in range(members)]
    # One job a core, each in a thread, as `jaxhint train` runs them.
    jobs = [DQNJob(population[core::CORES]) for core in range(min(CORES, members))]

    def finish(job):
        while not job.finished:
            job.advance()

    with ThreadPoolExecutor(len(jobs)) as threads:
        list(threads.map(DQNJob.advance, jobs))
        yield
        list(threads.map(finish, jobs))
        yield members * steps


def sb3(members, steps):
    """One agent on one thread. A copy runs on each core."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        "CartPole-v0",
        learning_rate=LEARNING_RATE,
        buffer_size=50_000,
        learning_starts=WARMUP,
        batch_size=BATCH,
        tau=TARGET_RATE,
        train_freq=1,
        target_update_interval=1,
        policy_kwargs={"net_arch": list(HIDDEN)},
        device="cpu",
    ).learn(2 * WARMUP)
    yield
    model.learn(steps, reset_num_timesteps=False)
    yield steps


def rejax(members, steps):
    import flax.linen as nn
    import jax
    from rejax import DQN
    from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy

    algorithm = DQN.create(
        env="CartPole-v1",  # gymnax has no v0, which differs only in its step limit
        total_timesteps=steps,
        eval_freq=steps,
        num_envs=1,
        buffer_size=steps,
        fill_buffer=WARMUP,
        batch_size=BATCH,
        learning_rate=LEARNING_RATE,
        polyak=1 - TARGET_RATE,
    ).replace(
        # `create` fixes the hidden layers at 64×64.
        agent=EpsilonGreedyPolicy(DiscreteQNetwork)(HIDDEN, nn.relu, action_dim=2),
        eval_callback=lambda *_: (),
    )

    train = jax.vmap(lambda key: algorithm.train(key)[0].q_ts.params)
    keys = jax.random.split(jax.random.PRNGKey(0), members)
    compiled = jax.jit(train).lower(keys).compile()
    yield
    jax.block_until_ready(compiled(keys))
    yield members * steps


SIDES = {side.__name__: side for side in (jaxhint, sb3, rejax)}


def serve(side, members, steps):
    """Get ready, wait for the signal to start, and print the steps per second."""
    run = SIDES[side](members, steps)
    next(run)
    print("ready", flush=True)
    input()
    start = time.perf_counter()
    print(next(run) / (time.perf_counter() - start))


def measure(python, side, members, steps):
    """The total steps per second of one side's processes, which all start together."""
    command = [python, "-W", "ignore", __file__, "--side", side]
    command += ["--members", str(members), "--steps", str(steps)]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(CORES if side == "sb3" else 1)
    ]
    if not all("ready\n" in process.stdout for process in processes):
        sys.exit(f"{side} failed under {python}")
    for process in processes:
        print(file=process.stdin, flush=True)
    return sum(float(process.communicate()[0]) for process in processes)


def summary(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sb3-python", help="an interpreter that has stable-baselines3")
    parser.add_argument("--rejax-python", help="an interpreter that has rejax")
    parser.add_argument("--members", type=int, default=200)
    parser.add_argument("--steps", type=int, default=10_000, help="timed steps of each member")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        serve(options.side, options.members, options.steps)
        return

    pythons = {"jaxhint": sys.executable, "sb3": options.sb3_python, "rejax": options.rejax_python}
    rates = {side: [] for side, python in pythons.items() if python}
    for number in range(1, options.rounds + 1):
        for side, measured in rates.items():
            measured.append(measure(pythons[side], side, options.members, options.steps))
            print(f"round {number}: {side} {measured[-1]:,.0f} steps/s", flush=True)
    print(f"\n{options.members} members, {options.steps:,} steps, {CORES} cores: median (range)")
    for side, measured in rates.items():
        ratios = [ours / theirs for ours, theirs in zip(rates["jaxhint"], measured, strict=True)]
        comparison = "" if side == "jaxhint" else f"; jaxhint's ratio {summary(ratios, '.2f')}"
        print(f"{side:8}{summary(measured, ',.0f')} steps/s{comparison}")


if __name__ == "__main__":
    main()
