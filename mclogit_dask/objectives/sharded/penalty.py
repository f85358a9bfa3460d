"""The elastic net of a class shard. Only centring a feature's coefficients needs the other shards."""

from dataclasses import dataclass

import numpy as np

from ...execution.peers import Peers
from ...kernels import penalties as kernels
from ...kernels.arrays import plain
from ...kernels.threads import tiles
from ...solvers.problems import Problems
from ..penalties import ElasticNet

SWEPT_VALUES = 1_000_000  # of the coefficients at a time, so that NumPy's temporary arrays stay small
CENTRED_VALUES = 4_000_000  # of all shards' coefficients, that one of them centres under a lasso at a time


@dataclass(kw_only=True)
class ShardPenalty(ElasticNet):
    peers: Peers

    @staticmethod
    def of(penalty: ElasticNet, peers: Peers) -> ShardPenalty:
        return ShardPenalty(penalty.ridge, penalty.lasso, penalty.mean_squares, penalty.intercept, peers=peers)

    def centre(self, coef: np.ndarray, problems: Problems) -> np.ndarray:
        means = self._remove_means(coef, problems)
        saved = problems.widths * (self.ridge * means.astype(float) ** 2).sum() / 2
        if self.has_lasso:
            saved += self._centre_under_lasso(coef, problems)
        return saved

    def descent(self, coef: np.ndarray, gradient: np.ndarray, problems: Problems) -> np.ndarray:
        out = super().descent(coef, gradient, Problems(np.ones(coef.shape[1], int)))
        self._remove_means(out, problems)
        return out

    def _remove_means(self, matrix: np.ndarray, problems: Problems) -> np.ndarray:
        """From the features without a lasso. Returns each feature's mean over all classes, or else zero."""
        means = np.zeros(len(matrix), matrix.dtype)
        smooth = np.flatnonzero(self.lasso == 0) if self.has_lasso else slice(None)
        sums = matrix[smooth] @ np.ones(matrix.shape[1], matrix.dtype)
        means[smooth] = self.peers.reduce(sums) / int(problems.widths[0])
        matrix[smooth] -= means[smooth, None]
        return means

    def _centre_under_lasso(self, coef: np.ndarray, problems: Problems) -> float:
        """The best shift is a kind of median, so one shard must see all of a feature's coefficients.

        Mostly the zeros among them hold them in place, so only a few features travel.
        """
        n_classes = int(problems.widths[0])
        loose = self._loose_features(coef, n_classes)
        saved = 0.0
        for some in tiles(len(loose), CENTRED_VALUES // n_classes + 1):
            features = loose[some]

            def centre(parts: list[np.ndarray], features: np.ndarray = features) -> list[tuple[np.ndarray, float]]:
                whole = plain(np.hstack(parts))
                bounds = np.array([0, n_classes])
                (saving,) = kernels.centre_softmaxes(whole, self.ridge[features], self.lasso[features], bounds)
                cuts = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
                return [(part, saving) for part in np.hsplit(whole, cuts)]

            coef[features], saving = self.peers.meet(coef[features], centre)
            saved += saving
        return saved

    def _loose_features(self, coef: np.ndarray, n_classes: int) -> np.ndarray:
        """Those with a lasso whose penalty a shift of all classes would lower."""
        pulls = np.empty(len(coef))  # the penalty's slope along that shift
        n_nonzero = np.empty(len(coef))
        for j in tiles(len(coef), SWEPT_VALUES // coef.shape[1] + 1):
            signs = np.sign(coef[j])
            pulls[j] = self.ridge[j] * coef[j].sum(axis=1) + self.lasso[j] * signs.sum(axis=1)
            n_nonzero[j] = abs(signs).sum(axis=1)
        pulls, n_nonzero = self.peers.reduce(np.stack([pulls, n_nonzero]))
        held = self.lasso * (n_classes - n_nonzero + kernels.FLAT_SLOPE)
        return np.flatnonzero((abs(pulls) > held) & (self.lasso > 0))
