"""Whether two images agree because they show one palm, or only share something else.

Any method's score is one number for the whole image, so a few strong shared edges can carry two
strangers over a threshold. This check learns nothing, and is the same for every method and sensor.
`pictures` makes the small images that it works on, `alignment` lays one on the other, and `measure`
asks that they agree nearly everywhere, and in fine detail as well as coarse.
"""
