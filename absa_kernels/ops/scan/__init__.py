"""`Recurrent`: a small compiler from a cell in PyTorch to a fused recurrence.

    module, loop, flat           the layer, its definition, which runs what cannot be fused, a call
    compiler, transcript         trace a step at two prime batch sizes, and check it, on `stand_ins`
    watching, inventory, guard   find the Python state that a step reads, and test it in each call
    tracing, twins, addresses    follow each tensor of the step
    lowering, rules, arithmetic  turn operators into the primitives of `graph`, with `ranges`
    prelude, hoisting, plan      move work out of the loop, and run a call, by its `packing`
    derivative, saving           the step's derivative in the same primitives, and what it keeps
    fusion, program              encode the instructions that csrc/cpu/scan.cpp runs
    native, schedule, pool       launch them, on `frozen` weights too
    reference                    runs the same graph on PyTorch's operators
    op, text, samples            the loop as an op, which `exporting` puts into programs

To support another operator, add a line to `RULES` in terms of those that are there, and one to
tests/kernels/scan/test_operators.py.
"""
