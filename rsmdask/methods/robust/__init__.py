"""`rsm-robust`: embed, shortlist, align, vote.

`templates` keeps an image in 4 bits a pixel, and `features` whitens it along both axes.
`embedding` shortens it at a table of `poses`, `shortlist` scans those, `align` bends each candidate
onto the probe, and `ballots` lets the random subspaces choose among the best. `matcher` joins them.
"""

from rsmdask.methods import shortlist as shortlist
