/* Find the OpenMP functions that the program would have called. Included by openmp.c. */
#define ORDERED_ENTRY_POINTS(X, loop, doacross)                                                                        \
    X(loop##_ordered_static_next) X(loop##_ordered_dynamic_next) X(loop##_ordered_guided_next)                         \
    X(loop##_ordered_runtime_next) X(loop##_doacross_static_start) X(loop##_doacross_dynamic_start)                    \
    X(loop##_doacross_guided_start) X(loop##_doacross_runtime_start) X(loop##_doacross_start)                          \
    X(doacross##_post) X(doacross##_wait)
#define ENTRY_POINTS(X)                                                                                                \
    ORDERED_ENTRY_POINTS(X, GOMP_loop, GOMP_doacross) ORDERED_ENTRY_POINTS(X, GOMP_loop_ull, GOMP_doacross_ull)        \
    X(GOMP_taskwait_depend) X(GOMP_taskgroup_start) X(__kmpc_ordered)                                                  \
    X(GOMP_parallel) X(GOMP_parallel_reductions) X(GOMP_parallel_sections) X(GOMP_parallel_loop_static)                \
    X(GOMP_parallel_loop_dynamic) X(GOMP_parallel_loop_guided) X(GOMP_parallel_loop_runtime)                           \
    X(GOMP_parallel_loop_nonmonotonic_dynamic) X(GOMP_parallel_loop_nonmonotonic_guided)                               \
    X(GOMP_parallel_loop_nonmonotonic_runtime) X(GOMP_parallel_loop_maybe_nonmonotonic_runtime)                        \
    X(GOMP_barrier) X(GOMP_loop_end) X(GOMP_sections_end) X(GOMP_barrier_cancel) X(GOMP_loop_end_cancel)               \
    X(GOMP_sections_end_cancel) X(GOMP_single_copy_start) X(GOMP_single_copy_end) X(GOMP_ordered_start)                \
    X(GOMP_ordered_end) X(GOMP_critical_start) X(GOMP_critical_end) X(GOMP_critical_name_start)                        \
    X(GOMP_critical_name_end) X(GOMP_atomic_start) X(GOMP_atomic_end) X(GOMP_task) X(GOMP_taskloop)                    \
    X(GOMP_taskloop_ull) X(GOMP_taskwait) X(GOMP_taskgroup_end) X(omp_set_lock) X(omp_unset_lock) X(omp_test_lock)     \
    X(omp_set_nest_lock) X(omp_unset_nest_lock) X(omp_test_nest_lock) X(omp_set_lock_) X(omp_unset_lock_)              \
    X(omp_test_lock_) X(omp_set_nest_lock_) X(omp_unset_nest_lock_) X(omp_test_nest_lock_)

typedef void (*body)(void *);

struct runtime {
#define FIELD(name) void *name;
    ENTRY_POINTS(FIELD)
    const void *caller; /* NULL if it serves the whole program */
    const struct runtime *next;
};

static const struct runtime *runtimes;

static void *defined_by(void *library, const char *name)
{
    void *found = library ? dlsym(library, name) : NULL;
    return found == dlsym(RTLD_DEFAULT, name) ? NULL : found;
}

/* Each entry point is looked for on its own, as the loader does: a library of stubs has only some. After a tail call
 * the caller is not the module, so the last resorts are what another caller got, and the usual runtime. */
static void *entry_point(const char *name, void *module, void *known, void *usual)
{
    return dlsym(RTLD_NEXT, name) ?: defined_by(module, name) ?: known ?: defined_by(usual, name);
}

static void *required(void *found)
{
    static const char message[] = "jitterlab: the program calls OpenMP, and its runtime cannot be found.\n";
    if (!found)
        _exit(write(STDERR_FILENO, message, sizeof message - 1) ? 127 : 126);
    return found;
}

/* A module that dlopen loaded, such as Python's, can have a runtime of its own that RTLD_NEXT does not reach. All
 * entry points are found at once, since a worker's dlsym would wait for ever if its master were inside dlopen. */
static const struct runtime *runtime_of(const void *caller)
{
    const struct runtime *latest = __atomic_load_n(&runtimes, __ATOMIC_ACQUIRE);
    for (const struct runtime *each = latest; each; each = each->next)
        if (!each->caller || each->caller == caller)
            return each;
    int saved = errno;
    Dl_info place;
    bool is_global = dlsym(RTLD_NEXT, "GOMP_barrier");
    void *module = !is_global && dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *usual = is_global ? NULL : dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    struct runtime *found = required(malloc(sizeof *found));
#define FIND_ENTRY(name) found->name = entry_point(#name, module, latest ? latest->name : NULL, usual);
    ENTRY_POINTS(FIND_ENTRY)
    dlerror();
    found->caller = is_global ? NULL : caller, found->next = latest;
    __atomic_store_n(&runtimes, found, __ATOMIC_RELEASE); /* one that a race loses is found again */
    errno = saved;
    return found;
}

#define IN(runtime, name) ((__typeof__(&name))required((runtime)->name))
