# Seurat's CCA of the two matrices that outside.py has written into a folder. Reading and writing are not timed.
suppressMessages(library(Seurat))
setwd(commandArgs(trailingOnly = TRUE)[1])

read_counts <- function(name) {
  counts <- as(Matrix::readMM(paste0(name, ".mtx")), "CsparseMatrix")
  dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0(name, seq_len(ncol(counts))))
  counts
}
counts <- lapply(c(rna = "rna", atac = "atac"), read_counts)

for (call in 1:2) {
  times <- system.time({
    sides <- lapply(counts, function(x) NormalizeData(CreateSeuratObject(x), verbose = FALSE))
    genes <- VariableFeatures(FindVariableFeatures(sides$rna, nfeatures = 2000, verbose = FALSE))
    sides <- lapply(sides, ScaleData, features = genes, verbose = FALSE)
    joint <- RunCCA(sides$rna, sides$atac, features = genes, num.cc = 30, compute.gene.loadings = FALSE, verbose = FALSE)
  })
  if (times[["user.self"]] > 100) break  # what a first call adds no longer matters
}

cells <- unlist(lapply(counts, colnames))
write.table(Embeddings(joint, "cca")[cells, ], "cca.txt", row.names = FALSE, col.names = FALSE)
writeLines(format(c(times[["elapsed"]], times[["user.self"]] + times[["sys.self"]])), "seconds.txt")
