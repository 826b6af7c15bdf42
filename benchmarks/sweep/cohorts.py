"""The functions and methods for bulk cohorts."""

from dataclasses import replace

from sweep import peers
from sweep.case import LARGE, WIDE, case
from sweep.inputs import cohort, gene_sets, studied


def method(name):
    return replace(case("tl.factorize", cohort, name), variant=name, method=("bulk", name)).wide()


CASES = [
    case("pp.prepare_bulk", cohort, scale=True).wide(),
    replace(case("tl.gaudi", cohort), method=("bulk", "gaudi"))
    .wide()
    .beside("umap-learn and XGBoost", peers.gaudi, cohort, True, slow=(WIDE,)),
    case("tl.gaudi", cohort, importance=None)
    .named("without importances")
    .beside("umap-learn", peers.gaudi, slow=(LARGE,)),
    case("tl.gaudi_strategies", cohort),
    *map(method, ("rgcca", "mcia", "intnmf", "jive", "tica")),
    method("mofa").beside("muon", peers.bulk_mofa, cohort, slow=(LARGE, WIDE)),
    case("tl.survival", studied),
    case("tl.cox", studied).beside("lifelines", peers.cox, wraps=True),
    case("tl.clinical_association", studied, ["cluster", "time"]),
    case("tl.differential_expression", cohort, "expression", "cluster", group="type1")
    .wide()
    .beside("scanpy", peers.t_test),
    case("tl.enrichment", studied, gene_sets, "cluster_de").beside("decoupler", peers.gsea),
    case("tl.benchmark", cohort, task="bulk", label_key="cluster").named("bulk").slow(LARGE),
    case("get.drivers", studied),
]
