"""PyMC's own opinion of a model, against which our results are held.

Nothing here is shared with the reader, the exact engine or the sampler, so a fault in one of them
cannot hide by being repeated in its check.
"""

from closedform.audit.checks import Audit

__all__ = ["Audit"]
