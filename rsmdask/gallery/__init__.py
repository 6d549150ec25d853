"""Galleries: enrol, remove, identify and verify.

`sources` and `intake` turn images into templates. `changes` writes them as segments, and a
`snapshot` reads them, through `memory`. `search` scans the segments in tasks, and `ranking` scores
and votes on what they list, by each method's `stages`. `fitting` learns the model, and `strangers`
and `thresholds` the score to accept. `gallery` is the class that users call.
"""
