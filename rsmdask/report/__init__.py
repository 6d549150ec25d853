"""Tables and figures of results, for a terminal, a report, a paper, a notebook and the live page.

`summary` reduces a result to rows, which `main_table`, `comparison` and `notes` put into words.
`sweep_plots` and `evaluation_plots` describe charts, which `graphics` draws. `sections` puts both
in order, for the `page`, its `exports`, a `notebook` and the `live` page.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
