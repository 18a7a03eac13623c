from sfdl_dask.data.ingest.probes import read_probes as read_probes
from sfdl_dask.data.ingest.run import ingest as ingest
from sfdl_dask.data.simulate import simulate as simulate
from sfdl_dask.data.store.dataset import open_sets as open_sets
from sfdl_dask.decisions.identify import identify as identify
from sfdl_dask.decisions.verify import verify as verify
from sfdl_dask.errors import InputError as InputError
from sfdl_dask.evaluation.calibration import calibrate as calibrate
from sfdl_dask.evaluation.evaluate import evaluate as evaluate
from sfdl_dask.evaluation.open_set import calibrate_on_strangers as calibrate_on_strangers
from sfdl_dask.evaluation.open_set import calibrate_open_set as calibrate_open_set
from sfdl_dask.evaluation.results.dataset import open_results as open_results
from sfdl_dask.evaluation.results.export import to_csv as to_csv
from sfdl_dask.evaluation.results.summary import summarize as summarize
from sfdl_dask.evaluation.sweep import sweep as sweep
from sfdl_dask.methods.lasso import sparse_code as sparse_code
from sfdl_dask.methods.persistence import load_model as load_model
from sfdl_dask.methods.sda.estimator import SDA as SDA
from sfdl_dask.methods.sfdl.estimator import SFDL as SFDL
from sfdl_dask.report.write import write_report as write_report
from sfdl_dask.runtime.checkpoints import checkpointing as checkpointing
from sfdl_dask.runtime.cluster import connect as connect

__version__: str
