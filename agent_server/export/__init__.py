"""A policy as one ONNX graph, which plays without torch and without Cairn."""
