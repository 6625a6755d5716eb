"""Runs the PTX that Triton emits on the CPU, through the real launchers. See README.md."""
