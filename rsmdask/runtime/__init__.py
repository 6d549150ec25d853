"""Task graphs, clusters and progress: the one place that imports distributed."""
