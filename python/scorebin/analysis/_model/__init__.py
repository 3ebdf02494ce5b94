"""Models: events or histograms with their systematics, which give the templates of any bins."""
