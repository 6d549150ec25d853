"""Galleries: enrol, remove, identify and verify. `gallery` has the class that users call.

To enrol: `encoder` turns ROIs into templates, `admission` leaves out those that do not match their
palm, and `changes` writes the rest as segments. `training` chooses the samples to learn from,
`fitting` learns the `model` and its `thresholds`, and learns them again when a palm is removed.

To identify: a `snapshot` reads the segments, through `memory`. `search` scans them in tasks,
`ranking` scores and votes on what they list, `confirmation` checks the winner's match, and
`decisions` puts the answers together, by `fusion` where several images make one decision.

To look after one: `listing` shows the palms, `editing` removes and renames them and sets their
`metadata`, and `assessment` tests the gallery on labelled probes. Any change is one `transaction`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
