"""The decorrelation studies on generator output."""
