"""The parts of ``python -m benchmarks``. Each module's ``jobs`` yields `timing.Job`s."""
