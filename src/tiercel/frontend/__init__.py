"""From Python source to IR, by staged evaluation.

The body of a kernel is run once, at compile time. What is known then stays an ordinary Python object; the rest is an
`Expr`, whose operators add instructions to the IR.
"""
