"""Time a population of CartPole DQN members against Stable-Baselines3 and rejax.

    python benchmarks/cartpole_dqn.py --sb3 PYTHON --rejax PYTHON

All train a 3×16 ReLU network on batches of 32, with Adam and a soft target update at every step.
Each side divides the members among the cores. Ours also pays for reward noise and the peer reward;
Stable-Baselines3 has no Double DQN, and so saves a forward pass.
"""

import argparse

import harness

HIDDEN, BATCH, WARMUP, LEARNING_RATE, TARGET_RATE = (16, 16, 16), 32, 10, 1e-3, 0.01


def jaxhint(options):
    from jaxhint.core.member import Member
    from jaxhint.methods.registry import job_for
    from jaxhint.runtime import prepare
    from jaxhint.settings import Settings

    prepare()
    dqn = {"hidden": HIDDEN, "batch": BATCH, "warmup": WARMUP}
    dqn |= {"learning_rate": LEARNING_RATE, "target_rate": TARGET_RATE}
    steps = options.steps * (options.rounds + 1) + 1000
    settings = Settings(experiment="dqn", env="CartPole-v0", steps=steps, noise=0.2, dqn=dqn)
    job = job_for([Member("peer", seed, settings) for seed in range(options.members)], None)
    job.advance()
    yield
    while True:
        yield options.members * harness.advance(job, options.steps)


def sb3(options):
    """One agent, since it has no populations."""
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
    while True:
        model.learn(options.steps, reset_num_timesteps=False)
        yield options.steps


def rejax(options):
    import flax.linen as nn
    import jax
    from rejax import DQN
    from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy

    members, steps = options.members, options.steps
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
    while True:
        jax.block_until_ready(compiled(keys))
        yield members * steps


SIDES = {side.__name__: side for side in (jaxhint, sb3, rejax)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--members", type=int, default=200)
    parser.add_argument("--steps", type=int, default=2000, help="of each member in a round")
    parser.set_defaults(pinned=True)
    options = harness.parse(__doc__, SIDES, parser)
    title = f"{options.members} DQN members"
    options.members //= harness.CORES if options.pinned else 1
    harness.compare(title, SIDES, options)
