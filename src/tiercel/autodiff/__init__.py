"""Derivatives of kernels, from IR to IR.

`prepare` brings a kernel into the form that the rest expects. `forward` then gives a kernel that computes tangents
along with its results, and `reverse` one that turns the adjoints of what it wrote into adjoints of what it read.
`hazards`, `journal` and `validation` serve a tape, which must show the reverse kernel the values that the forward
one saw. No function here changes the kernel that it is given.
"""
