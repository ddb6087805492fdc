"""Speed, accuracy and calibration, measured beside the peers. Run ``python -m benchmarks --help``."""
