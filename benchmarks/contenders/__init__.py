"""The jobs, in one module per tool so that a process imports only the tool that it times.

A job is `job(data: Stored, out: Path, **options)`, where `out` is an empty folder. It returns the rows that it
read, or the file or folder that it wrote them to, or None if it has no rows to count. A job that prepares
first, and times only the rest, returns its seconds as a float.
"""
