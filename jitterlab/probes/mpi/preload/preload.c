/* The library that `record mpi` preloads. It is one unit, and exports only the wrappers, which wrappers.py writes.
 *
 * It is loaded into launchers and shells too, so it is not linked to MPI and does nothing until MPI is called.
 * Each wrapper has both names, MPI_X and PMPI_X, because Fortran's bindings may call either. A call that is made
 * within another, as MPI-IO makes them, is passed on unrecorded.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <mpi.h>
#if __has_include(<mpi-ext.h>) && defined OPEN_MPI
#include <mpi-ext.h>
#endif

#define SHARED static __attribute__((noinline, unused)) /* by hundreds of wrappers, which then compile quickly */
#define FOLDER_VARIABLE "JITTERLAB_MPI_LOGS"

/* Each needs those before it. */
#include "symbols.c"
#include "log.c"
#include "handles.c"
#include "clocks.c"
#include "sites.c"
#include "calls.c"
#include "communicators.c"
#include "operations.c"
#include "requests.c"
#include "job.c"
#include "wrappers.c"
