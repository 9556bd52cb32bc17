"""`python -m cdm_jsonl` is `cdm-jsonl`."""

from cdm_jsonl.cli import main

raise SystemExit(main())
