"""Side-by-side timings against other libraries, one module a topic."""
