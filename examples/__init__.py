"""Scripts to read and run. The benchmarks borrow from them."""
