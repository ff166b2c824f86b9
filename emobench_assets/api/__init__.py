"""The Python interface, which `emobench_assets` itself exports."""
