"""What differs between a CPU and a GPU when tuning: memory, clocks, baselines and what to lock."""
