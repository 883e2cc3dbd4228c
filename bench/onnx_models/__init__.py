"""Imported ONNX models, beside ONNX Runtime."""
