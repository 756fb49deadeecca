"""Advantage actor-critic (Mnih et al., 2016), as a learner of your own.

    PYTHONPATH=examples jaxhint train ppo-classic experiment=a2c:A2C \\
        "options.learning_rate=[1e-3,3e-3]" --out runs/a2c

jaxhint adds the populations, environments, reward stages, checkpoints, evaluation and reports.
"""

import jax
import jax.numpy as jnp
import optax

import jaxhint
from jaxhint.losses import gae


class Config(jaxhint.Record):
    """Each field is the setting `options.NAME`. Sweeping a traced one compiles nothing new."""

    envs: int = 16
    rollout: int = 8
    learning_rate: jaxhint.Traced[float] = 3e-3
    gamma: jaxhint.Traced[float] = 0.99
    entropy_weight: jaxhint.Traced[float] = 0.01


class A2C(jaxhint.Learner):
    Config = Config

    def init(self, key, step):
        return self.optimizer.init(self.policy.initial_params(key, step.observations))

    def act(self, state, carry, step, keys):
        inputs = carry, step.observations, step.first[None]
        advanced, (logits,), _ = self.policy.unroll(state.params, *inputs)
        return jaxhint.Decision(jaxhint.sample(keys, logits), advanced, extras=carry)

    def update(self, state, trajectory, key):
        config, (steps, envs) = self.config, trajectory.actions.shape

        def flat(tree):
            return jax.tree.map(lambda x: x.reshape(steps * envs, *x.shape[2:]), tree)

        # The value of what each step led to, from the carry after it and before any restart.
        carries = jnp.concatenate([trajectory.extras[1:], trajectory.carry[None]])
        led_to = (
            flat(carries),
            flat(trajectory.next_observations),
            jnp.zeros((1, steps * envs), bool),
        )
        next_values = self.policy.unroll(state.params, *led_to)[2].reshape(steps, envs)
        observations, actions = flat((trajectory.observations, trajectory.actions))

        def loss(params):
            inputs = trajectory.extras[0], observations, trajectory.first
            _, logits, values = self.policy.unroll(params, *inputs)
            fixed = jax.lax.stop_gradient(values)
            ends = trajectory.terminated, trajectory.truncated
            advantages = gae(trajectory.rewards, fixed, next_values, *ends, config.gamma, 1.0)
            surprise = optax.softmax_cross_entropy_with_integer_labels(logits, trajectory.actions)
            entropy = optax.softmax_cross_entropy(logits, jax.nn.softmax(logits)).mean()
            errors = advantages * surprise + optax.l2_loss(values, fixed + advantages)
            predicted = jaxhint.Prediction(params, observations, actions, *flat((logits, values)))
            return errors.mean() - config.entropy_weight * entropy, {"entropy": entropy}, predicted

        return self.optimizer.step(loss, state, config.learning_rate, max_gradient_norm=0.5)
