"""Search in two stages, for galleries too large for a full vote.

A scan shortlists by one short embedding, and the subspaces then vote on the shortlist alone.
`contract` has the steps; `plain` gives them for `rsm`, and `robust` for `rsm-robust`.
"""
