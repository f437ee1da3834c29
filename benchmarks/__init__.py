"""The maintainers' measurements, which are not installed. `python -m benchmarks --help` lists them."""
