from .data.dataset import from_arrays as from_arrays
from .data.dataset import open_dataset as open_dataset
from .data.ingestion import ingest as ingest
from .data.synthetic import synth as synth
from .errors import DamagedStoreError as DamagedStoreError
from .errors import InputError as InputError
from .errors import RsmdaskError as RsmdaskError
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.result.combining import combine_results as combine_results
from .evaluation.sweep import estimate_sweep as estimate_sweep
from .evaluation.sweep import sweep as sweep
from .gallery.gallery import Gallery as Gallery
from .methods.classifier import RSMClassifier as RSMClassifier
from .methods.contract import Matcher as Matcher
from .methods.contract import Method as Method
from .methods.rsm.method import SubspaceMethod as SubspaceMethod
from .report.live.serving import watch as watch
from .report.notebook import show as show
from .report.page import write_report as write_report
from .storage.results import open_result as open_result

__version__: str
