"""Models as C or as graphs, which run without ant-nas."""
