"""The Random Subspace Method of Rida et al. (2018), written once.

`scatter` makes two passes over the gallery, `draw` picks the subspaces and `directions` trains
them. `search` has each subspace vote for its nearest palm, and `vote` keeps the count.
"""
