"""The `torch.compile` back end: Inductor's fused loops as Tiercel kernels.

`scheduling` takes a fused group of nodes. `axes` finds loops that they all share, and `tracing` turns their bodies into
one `nests.Nest` of `terms`. `splitting` cuts long reductions and scans into blocks, `arrangement` orders the loops,
`loops` builds them as IR, and `launching` loads that IR when the compiled module is imported.
"""
