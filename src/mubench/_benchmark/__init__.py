"""The benchmark: arrays in, a long table out.

A task, such as `unpaired`, hides the truth and describes its grid as `table.Pipeline` objects made of `jobs.Job`
objects. Execution, the cache, the table and the ranking know no task; they learn about scores from
`metrics._catalogue`.
"""
