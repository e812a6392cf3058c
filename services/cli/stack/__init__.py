"""The local stack: real servers and Joiner's services, as child processes on loopback.

The process that imports this package lives as long as the stack, so it sticks to the standard library. Work that
needs a heavy library (installing programs, installing CRDs) runs in a short-lived child.
"""
