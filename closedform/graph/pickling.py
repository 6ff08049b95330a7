"""Lets an object that holds a model's graph be stored by Python's `pickle`."""

from abc import ABC, abstractmethod

import cloudpickle
from pytensor.graph.traversal import toposort

from closedform.graph.description import Description


class HoldsGraph(ABC):
    """A base class for objects that refer to PyMC's variables, which need cloudpickle."""

    @abstractmethod
    def _graph(self) -> Description:
        """The description whose variables this object refers to."""

    def __getstate__(self) -> bytes:
        # With the oldest operations first, pickling need not recurse through a long chain of them.
        description = self._graph()
        sites = description.sites.values()
        roots = [*description.names, *(x for site in sites for x in site.parameters)]
        return cloudpickle.dumps((list(toposort(roots)), vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state)[1])
