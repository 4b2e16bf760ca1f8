"""The traces of liballprof, the MPI tracer of LogGOPSim and LLAMP: a folder with a file for each rank."""
