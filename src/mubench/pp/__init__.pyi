from ._add_activity import add_activity as add_activity
from ._annotate_genes import annotate_genes as annotate_genes
from ._lsi import lsi as lsi
from ._lsi import tfidf as tfidf
from ._merge_peaks import merge_peaks as merge_peaks
from ._unpair import unpair as unpair
