"""What `ant_nas.nni` and the NNI commands offer."""
