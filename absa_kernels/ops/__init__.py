"""The ops, one folder for each family.

    functional.py, modules.py     the public names
    inputs.py                     the flat arguments: differentiable tensors, others, then scalars
    op.py                         the `Op`, which checks them. Making its one instance registers it
    reference.py                  the definition in stock PyTorch, and so the `torch` back end
    samples.py                    small random calls, for the probe, `check` and the tests
    native.py, triton/, cuda.py   each back end's `Plan`

A small op keeps all but its back ends in op.py, as linear/ does. A plan lists the optional inputs
that it does not take in `lacks`, and may name a back end that should beat it with `faster`. An
input that is added after a release goes in the op's `added`, so that exported programs still run.
dropout/ and adam/ have kernels but are no `Op`: one is random, and the other has no gradient.
"""
