"""Facts about a graph or a program: ranges, live bits, uses and dependences. Nothing here rewrites one."""
