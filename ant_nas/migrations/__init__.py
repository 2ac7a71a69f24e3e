"""Reading earlier releases' runs, pickles and studies."""
