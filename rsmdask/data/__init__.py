"""From files, arrays or a seed to samples and data sets.

`sources` gives any source's `catalog` of labelled images: `files` lists them, and `recognition`,
`patterns`, `manifests` or `arrays` labels them. `rois` turns each into a grey ROI or a failure.
`samples` hands those to a gallery in chunks, and `ingestion` stores them, by the task in `loading`.
`dataset` opens the store, and `bands` gives its chunks to other tasks.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
