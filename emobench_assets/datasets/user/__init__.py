"""Datasets that are defined by a file and its columns: the user's own, and EmoBench (Sabour et al.)."""
