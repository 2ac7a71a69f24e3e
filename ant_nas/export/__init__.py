"""Models as graphs that run without ant-nas."""
