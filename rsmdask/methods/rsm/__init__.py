"""The Random Subspace Method of Rida et al. (2018), written once.

`scatter` makes two passes over the gallery, `draw` picks the subspaces and `directions` trains
them. `search` has each subspace vote for its nearest palm, and `vote` keeps the count.

The search's kernel is `nearest`. It takes `features` into the subspace, rules out most samples by
`bounds` over the `terms` of most variance, finishes the `distances` of the rest, and leaves near
`ties` to float64.
"""
