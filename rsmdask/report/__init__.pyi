from .figures import check_sweep_figures as check_sweep_figures
from .figures import save_sweep_figures as save_sweep_figures
from .formats import as_csv as as_csv
from .summary import summarise as summarise
from .summary import summary_text as summary_text
from .tables import TextTable as TextTable
