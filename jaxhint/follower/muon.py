"""The optimiser of the follower and its teacher."""

import jax
import optax
from jax import Array

from jaxhint.core.job import Tree
from jaxhint.core.optimizer import Optimizer


def muon(learning_rate: Array) -> optax.GradientTransformation:
    """Orthogonalised steps, for all matrices but the words' embeddings."""

    def matrices(params: Tree) -> Tree:
        def numbers(path: tuple, leaf: Array) -> object:
            if leaf.ndim < 2 or "Embed" in jax.tree_util.keystr(path):
                return None
            return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), -1)

        return jax.tree.map_with_path(numbers, params)

    return optax.contrib.muon(
        learning_rate, weight_decay=0.02, consistent_rms=0.2, muon_weight_dimension_numbers=matrices
    )


MUON = Optimizer(f"{__name__}:muon")
