"""The viewer: pages over the snapshot that lead from a score to its samples."""
