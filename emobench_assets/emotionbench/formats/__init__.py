"""The files of EmotionBench's repository and scripts, in the layouts of 2024 and 2026."""
