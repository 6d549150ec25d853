"""Figures and tables of results.

`summary` reduces a result to rows, which `tables` and `comparison` put into words. The plots share
`drawing`. `page` joins them as HTML, and `exports` as files for a paper.
"""
