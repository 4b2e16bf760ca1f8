"""Turn the text of a kernel trace, from ftrace or perf, into what ran on each CPU."""
