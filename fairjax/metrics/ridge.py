"""Ridge regressions on subsets of one table's columns, which predict each row out of fold."""

import numpy as np

_FOLDS = 4
_RIDGE_ROWS = 10


class CrossFitted:
    """Keeps each fold's Gram matrix, so that a regression on any of the columns costs one solve.

    Args:
        x: [n, p] features of about unit scale, with the rows in random order.
        targets: [n, m] what to predict.

    Attributes:
        targets: [n, m] the targets, less their means.
    """

    def __init__(self, x: np.ndarray, targets: np.ndarray) -> None:
        self.targets = targets - targets.mean(0)
        self._x = x - x.mean(0)
        folds = [(self._x[fold::_FOLDS], self.targets[fold::_FOLDS]) for fold in range(_FOLDS)]
        grams = np.array([x.T @ x for x, _ in folds])
        products = np.array([x.T @ targets for x, targets in folds])
        self._grams = grams.sum(0) - grams
        self._products = products.sum(0) - products

    def predictions(self, is_used: np.ndarray) -> np.ndarray:
        """Returns [n, m] centered predictions from the columns of a [p] mask."""
        ridge = (_RIDGE_ROWS + 1e-3 * len(self._x)) * np.eye(is_used.sum())
        grams = self._grams[:, is_used][:, :, is_used]
        slopes = np.linalg.solve(grams + ridge, self._products[:, is_used])
        predictions = np.empty_like(self.targets)
        for fold in range(_FOLDS):
            predictions[fold::_FOLDS] = self._x[fold::_FOLDS, is_used] @ slopes[fold]
        return predictions

    def errors(self, is_used: np.ndarray) -> np.ndarray:
        """Returns [n] each row's squared error under those predictions."""
        return np.square(self.predictions(is_used) - self.targets).sum(1)
