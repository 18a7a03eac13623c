from sfdl_dask.runtime.cluster.checks import ClusterError as ClusterError
