"""Time a grid on real data, and print its ranking.

python benchmarks/grid.py                     the default grid, first call and second
python benchmarks/grid.py published --cache FOLDER --csv FILE --png FILE
"""

import argparse
import tempfile
from pathlib import Path

from harness import PBMC, load, report, seconds

import mubench as mb

COLUMNS = ["rank", "tier", "score", "seconds", "memory_mb", "status"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("grid", nargs="?", choices=["quick", "published"], default="quick")
    parser.add_argument("--data", default=PBMC, help="a paired data set with `cell_type`")
    parser.add_argument("--cache", type=Path, help="by default none for quick, and a new folder for published")
    parser.add_argument("--csv", type=Path, help="where to write the long table")
    parser.add_argument("--png", type=Path, help="where to write the heatmap")
    parser.add_argument("--metric", help="show this one in the heatmap, for embeddings against transfers")
    arguments = parser.parse_args()
    for path in filter(None, (arguments.csv, arguments.png)):
        path.parent.mkdir(parents=True, exist_ok=True)

    mdata, options = load(arguments.data), {"preset": arguments.grid, "cache": arguments.cache}
    if arguments.grid == "published":
        options |= {"pipelines": [(None, "linked_ot", "ot")], "cache": arguments.cache or tempfile.mkdtemp()}
        print(f"cache: {options['cache']}", flush=True)
    calls = ["first call"] if options["cache"] else ["first call", "second call"]
    times = {call: seconds(lambda: mb.tl.benchmark(mdata, label_key="cell_type", **options)) for call in calls}

    table, ranking = mb.get.benchmark(mdata), mb.get.ranking(mdata)
    if arguments.csv:
        mb.io.write_csv(table, arguments.csv)
    if arguments.png:
        mb.pl.benchmark_heatmap(mdata, metric=arguments.metric).figure.savefig(arguments.png, dpi=150)
    headline = table.pivot(index="pipeline", columns="metric", values="value")[["foscttm", "accuracy"]]
    published_rank = mb.get.ranking(mdata, scheme="ranks")["rank"].rename("by the published ranks")
    print(ranking[COLUMNS].join([headline, published_rank]).round(3).to_string())
    for step in ("linking", "embedding", "transfer"):
        print(mb.get.ranking(mdata, by=step, scheme="ranks")[["rank", "score"]].round(3).to_string())
    print(mb.get.recommendation(mdata))
    report(f"{arguments.grid} grid on {arguments.data}", pipelines=int((~ranking["control"]).sum()), **times)


if __name__ == "__main__":
    main()
