"""Synthetic palms: each one's anatomy, the camera that photographs it, and data sets of them."""

from rsmdask.data.synthetic.studio import Studio, synth

__all__ = ["Studio", "synth"]
