"""`Recurrent`: a small compiler from a cell in PyTorch to a fused recurrence.

    module, loop                 the layer, and its definition, which runs what cannot be fused
    compiler, transcript         trace a step at two prime batch sizes, and check it
    watching                     the Python state that guards a trace
    tracing, rules, addresses    lower PyTorch's operators to the primitives of `graph`
    prelude, hoisting, plan      move work out of the loop, and run a call
    derivative                   the step's derivative, in the same primitives
    program, native              encode the instructions that csrc/cpu/scan.cpp runs
    reference                    runs the same graph on PyTorch's operators

To support another operator, add a line to `RULES` in terms of those that are there, and one to
tests/kernels/scan/test_operators.py.
"""
