"""Speed, as ratios within one run. `python3 dev.py bench` runs them; pytest does not."""
