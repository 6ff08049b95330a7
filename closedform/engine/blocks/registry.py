"""The inner blocks that the planner can use."""

from closedform.engine.blocks.base import Block
from closedform.engine.blocks.conjugate import ConjugateBlock
from closedform.engine.blocks.discrete import DiscreteBlock
from closedform.engine.blocks.gaussian import GaussianBlock
from closedform.engine.blocks.groups.block import GroupBlock
from closedform.engine.blocks.wishart import WishartBlock

# A variable is offered to the blocks in this order. They are solved in this order too, and drawn
# in the reverse, so a block may hand statistics to a later one and then be drawn given it.
BLOCKS: list[type[Block]] = [
    DiscreteBlock,
    WishartBlock,
    GaussianBlock,
    ConjugateBlock,
    GroupBlock,
]
