"""ONNX models without PyTorch: a front end over the graph and the runtime, with ONNX Runtime for all that is left.

session.py has ONNX Runtime's interface, and compiled.py decides for each call whether ONNX Runtime runs it alone.
Otherwise variant.py has the lowered model, which pipeline.py runs in steps. submodels.py hands parts of the model to
ONNX Runtime, with the options that settings.py carries over, and files.py reads weights when they are wanted.
"""
