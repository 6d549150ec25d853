"""Each method as the two stages of a search, for galleries too large for a full vote.

A scan shortlists by one short embedding, and the subspaces then vote on the shortlist alone.
`contract` has the steps; `robust` gives them for `rsm-robust`, and `plain` for the rest of the RSM
family. `whole` serves every other method, without a shortlist.
"""

import functools

from rsmdask.gallery.stages.contract import Stages
from rsmdask.gallery.stages.plain import PlainStages
from rsmdask.gallery.stages.robust import RobustStages
from rsmdask.gallery.stages.whole import WholeStages
from rsmdask.methods.registry import make_methods
from rsmdask.methods.rsm.method import SubspaceMethod


@functools.cache
def stages_of(method: str) -> type[Stages]:
    """The kind of stages that serves the built-in method of this name."""
    if method == "rsm-robust":
        return RobustStages
    is_rsm = isinstance(make_methods([method], {})[method], SubspaceMethod)
    return PlainStages if is_rsm else WholeStages
