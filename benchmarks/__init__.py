"""The benchmarks. As a regular package, this is found before the one that pyarrow 17 installs."""
