"""The unpaired task: linkings x embeddings x transfers on RNA and ATAC cells whose pairing is hidden."""
