import subprocess
import sys


def test_a_report_imports_nothing_that_trains():
    imports = "import sys, sfdl_dask.report.write, sfdl_dask.report.page"
    check = "assert not {'sklearn', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)
