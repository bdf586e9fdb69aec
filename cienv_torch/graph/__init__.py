"""A chain as an ONNX or TorchScript graph."""
