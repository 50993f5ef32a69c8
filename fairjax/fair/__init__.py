"""Fair clustering by equalized confidence.

`fit` and its companions take users' arrays. Trainers, terms, losses and `apply` are pure functions.
Each name is loaded when it is first used, so that a loss alone loads no pandas and no Flax.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
