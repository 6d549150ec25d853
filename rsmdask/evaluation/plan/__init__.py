"""From cells to tasks. The `planner` gives each cell a run, of one of three kinds.

A `scoring` run scores probes against a gallery, a `nested` run names the winners at many settings
in one search, and a `pairs` run scores all pairs. `checkpoints` keeps their finished work.
"""
