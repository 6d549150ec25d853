"""Search in two stages, for galleries too large for a full vote.

A scan shortlists by one short embedding, and the subspaces then vote on the shortlist alone.
`contract` has the steps; `robust` gives them for `rsm-robust`, and `plain` for the rest of the RSM
family. `whole` serves every other method, without a shortlist.
"""
