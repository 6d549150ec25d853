"""From files, arrays or a seed to a data set.

`sources` gives any source's `catalog` of labelled images: `files` lists them, and `recognition`,
`patterns`, `manifests` or `arrays` labels them. `ingestion` stores them, by the tasks of `loading`,
and `dataset` opens the store.
"""
