"""EmotionBench: does a model's reported feeling move as people's does?"""
