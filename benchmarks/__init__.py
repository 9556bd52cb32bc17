"""The benchmark: `python -m benchmarks --help`.

shapes/ makes records, inputs.py stores them, contenders/ holds the jobs, races.py pairs jobs with targets,
timing.py runs each job in a process of its own (worker.py), and report.py and chart.py show the results.
"""
