"""A model as an ONNX graph: written from the intermediate form where it can be, and else traced by torch."""
