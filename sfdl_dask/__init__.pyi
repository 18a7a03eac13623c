from .data.ingest.probes import read_probes as read_probes
from .data.ingest.run import ingest as ingest
from .data.simulate import simulate as simulate
from .data.store.dataset import open_sets as open_sets
from .decisions.calibration import calibrate as calibrate
from .decisions.calibration import calibrate_on_strangers as calibrate_on_strangers
from .decisions.calibration import calibrate_open_set as calibrate_open_set
from .decisions.identify import identify as identify
from .decisions.verify import verify as verify
from .errors import InputError as InputError
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.results.dataset import open_results as open_results
from .evaluation.results.export import to_csv as to_csv
from .evaluation.results.summary import summarize as summarize
from .evaluation.sweep import sweep as sweep
from .methods.lasso import sparse_code as sparse_code
from .methods.persistence import load_model as load_model
from .methods.sda.estimator import SDA as SDA
from .methods.sfdl.estimator import SFDL as SFDL
from .report.write import write_report as write_report
from .runtime.checkpoints import checkpointing as checkpointing
from .runtime.cluster import connect as connect

__version__: str
