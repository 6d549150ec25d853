"""Galleries: enrol, remove, identify and verify.

`sources` and `intake` turn images into templates. `changes` writes them as segments, and a
`snapshot` reads them, through `memory`. `search` spreads the scan and `ranking` ends it;
`thresholds` refuses strangers. `gallery` joins them.
"""
