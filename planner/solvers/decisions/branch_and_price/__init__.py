"""Dantzig-Wolfe decomposition by question: list its options, price them, and choose one."""
