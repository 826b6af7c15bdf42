from ._checks import UndefinedMetricError as UndefinedMetricError
from ._pairs import foscttm as foscttm
