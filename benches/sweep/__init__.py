"""Every public call, timed over a range of shapes to find the slow corners."""
