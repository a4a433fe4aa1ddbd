"""What the ONNX and the Keras reader share: from operations on tensors to layers and wiring."""
