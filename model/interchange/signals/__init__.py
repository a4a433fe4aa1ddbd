"""What the ONNX, Keras and TFLite readers share: from operations on tensors to layers."""
