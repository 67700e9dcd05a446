"""geocnn beside its peers. Run as `python -m benchmarks.NAME` from the checkout; docs/speed.md has the commands."""
