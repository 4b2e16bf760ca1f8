/* Preloaded into Debian's hpcc, which is stripped and runs all its kernels in turn, to mark one of them.
 *
 * hpcc announces each SECTION in its report and times its steps with MPI_Wtime. The region begins at the section's
 * call number FIRST, and the program ends at call number LAST, or with the section.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MARKER = 27244, BEGIN = 1, END = 2 };
static int in_section, calls;

static void finish(void) {
    syscall(MARKER, END);
    _exit(0);
}

size_t fwrite(const void *text, size_t size, size_t count, FILE *file) {
    if (memmem(text, size * count, "End of " SECTION " ", sizeof "End of " SECTION)) finish();
    if (memmem(text, size * count, "Begin of " SECTION " ", sizeof "Begin of " SECTION)) in_section = 1;
    return ((typeof(&fwrite))dlsym(RTLD_NEXT, "fwrite"))(text, size, count, file);
}

/* The sections before would take minutes under QEMU, and nothing uses their results. So the clock races, which ends
 * those that have a time limit, and matrices are not multiplied. */
double MPI_Wtime(void) {
    if (in_section && ++calls == FIRST) syscall(MARKER, BEGIN);
    if (in_section && calls == LAST) finish();
    return ((typeof(&MPI_Wtime))dlsym(RTLD_NEXT, "MPI_Wtime"))() * 1e5;
}

void cblas_dgemm(int order, int turn_a, int turn_b, int m, int n, int k, double alpha, const double *a, int lda,
                 const double *b, int ldb, double beta, double *c, int ldc) {
    static typeof(&cblas_dgemm) real;
    if (!real) real = dlsym(RTLD_NEXT, "cblas_dgemm");
    if (in_section) real(order, turn_a, turn_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
