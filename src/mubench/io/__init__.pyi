from ._benchmark_report import write_benchmark_report as write_benchmark_report
from ._read import read as read
from ._write import write_csv as write_csv
from ._write import write_h5mu as write_h5mu
