"""The hash of a data set, as results record it."""

from rsmdask.evaluation.study.images import hash_dataset as hash_dataset
