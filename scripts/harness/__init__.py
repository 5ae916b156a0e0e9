"""What the interoperability tests, the fault test and the benchmarks share. Everything talks to loopback."""
