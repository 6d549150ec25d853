"""Synthetic palms: each one's anatomy, the camera that photographs it, and data sets of them."""

from rsmdask.data.synthetic.generator import PalmGenerator, synth

__all__ = ["PalmGenerator", "synth"]
