"""Every address is replaced by that of a server on this machine."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import h5py
import numpy as np
import pytest

import mubench as mb
from mubench.datasets import _download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body[: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MUBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def serve(cache, monkeypatch):
    """`serve(body)` makes that the content of every download, and returns the server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.cut = [], 200, None

        def offer(body):
            server.body = body
            for table in _download.BUILDS, _download._MULTIOMES, _download._FRAGMENTS:
                for key, remote in table.items():
                    name, algorithm = remote.url.rpartition("/")[2], remote.checksum.partition(":")[0]
                    checksum = f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}"
                    url = f"http://127.0.0.1:{server.server_port}/{name}"
                    monkeypatch.setitem(table, key, _download._Remote(url, checksum))
            return server

        offer(b"")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield offer
        server.shutdown()
        thread.join()


def test_each_file_is_downloaded_once(serve, cache):
    server = serve(b"content")
    for _ in range(2):
        paths = [*map(mb.datasets.genes, ["hg38", "hg19", "mm10", "mm39"])]
        paths += [mb.datasets.pbmc3k_fragments(), mb.datasets.pbmc10k_fragments()]
    assert sorted(paths) == sorted(cache.iterdir()) and len(server.requests) == 6
    assert {path.read_bytes() for path in paths} == {b"content"}


def test_a_damaged_cache_is_repaired(serve):
    serve(b"content")
    mb.datasets.genes("mm10").write_bytes(b"cont")
    assert mb.datasets.genes("mm10").read_bytes() == b"content"


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ({"body": b"tampered"}, ValueError, "does not have the checksum"),
        ({"cut": 3}, OSError, "Could not download .*gencode.v41"),
        ({"status": 404}, OSError, "404.*put it in"),
    ],
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(fault, kind, message, serve, cache):
    server = serve(b"content")
    vars(server).update(fault)
    with pytest.raises(kind, match=message):
        mb.datasets.genes("hg38")
    assert not list(cache.iterdir())
    vars(server).update(body=b"content", cut=None, status=200)
    assert mb.datasets.genes("hg38").read_bytes() == b"content"


def test_an_unknown_build_lists_the_known(serve):
    with pytest.raises(ValueError, match="'GRCz11'.*'hg38'"):
        mb.datasets.genes("GRCz11")


def test_annotating_by_a_builds_name(serve, paired):
    genes = paired["rna"].var.copy()
    lines = [
        f"{gene.chrom}\tHAVANA\tgene\t{gene.start + 1}\t{gene.end}\t.\t{gene.strand}\t.\t"
        f"ID=E{number}.1;gene_id=E{number}.1;gene_type=protein_coding;gene_name={gene.Index}\n"
        for number, gene in enumerate(genes.itertuples())
    ]
    serve(gzip.compress("".join(["##gff-version 3\n", *lines]).encode()))
    paired["rna"].var = genes[[]]
    mb.pp.annotate_genes(paired, "hg38")
    assert paired["rna"].var["start"].tolist() == genes["start"].tolist()


@pytest.mark.parametrize("loader", ["pbmc3k_multiome", "pbmc10k_multiome"])
def test_a_multiome_comes_as_a_mudata(loader, serve, tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        matrix = file.create_group("matrix")
        matrix.update(data=[3, 4], indices=[0, 1], indptr=[0, 2], shape=[2, 1], barcodes=np.array(["A-1"], "S"))
        matrix["features/id"] = matrix["features/name"] = np.array(["CD4", "chr1:1-9"], "S")
        matrix["features/feature_type"] = np.array(["Gene Expression", "Peaks"], "S")
    serve((tmp_path / "run.h5").read_bytes())
    mdata = getattr(mb.datasets, loader)()
    assert (mdata["rna"].X[0, 0], mdata["atac"].X[0, 0]) == (3, 4)
