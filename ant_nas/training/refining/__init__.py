"""Training a whole tree once it has grown, and settling its exits and its int8 scales."""
