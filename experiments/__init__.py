"""Lightning experiments: `python -m experiments fit --config configs/NAME.yaml`."""
