/* Find the program's own MPI, which Python loads late and out of the sight of RTLD_NEXT. */

struct nth_module {
    int n;
    char path[PATH_MAX];
};

static int copy_nth_path(struct dl_phdr_info *module, size_t size, void *wanted)
{
    struct nth_module *nth = wanted;
    return nth->n-- ? 0 : snprintf(nth->path, sizeof nth->path, "%s", module->dlpi_name) + 1;
}

/* A symbol of any loaded library but this one. */
static void *find_symbol(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    for (int n = 1; !found; n++) {
        struct nth_module nth = {n};
        if (!dl_iterate_phdr(copy_nth_path, &nth))
            break;
        void *module = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
        Dl_info its, ours;
        found = module ? dlsym(module, name) : NULL;
        if (found && dladdr(found, &its) && dladdr(find_symbol, &ours) && its.dli_fbase == ours.dli_fbase)
            found = NULL;
        if (module)
            dlclose(module);
    }
    dlerror();
    return found;
}

/* Handles differ in size between MPIs, so under the wrong one a call cannot even be passed on. */
static void refuse(const char *reason)
{
    char path[PATH_MAX];
    const char *folder = getenv(FOLDER_VARIABLE);
    if (folder && snprintf(path, sizeof path, "%s/mismatch", folder) < (int)sizeof path)
        close(open(path, O_WRONLY | O_CREAT, 0600));
    fprintf(stderr, "jitterlab: the recorder was built for another MPI than this program's (%s).\n", reason);
    _exit(1);
}

SHARED void *real_function(const char *name)
{
    static bool checked;
    if (!checked) {
        bool is_open_mpi = find_symbol("ompi_mpi_comm_world");
#ifdef OPEN_MPI
        if (!is_open_mpi)
            refuse("it does not use Open MPI");
#else
        if (is_open_mpi)
            refuse("it uses Open MPI");
#endif
        checked = true;
    }
    void *found = find_symbol(name);
    if (!found)
        refuse(name);
    return found;
}

#define ONCE(value) ({ static void *kept; kept ? kept : (kept = (value)); })
#define REAL(name) ((__typeof__(&name))ONCE(real_function(#name)))

#ifdef OPEN_MPI
/* Its constants are the addresses of variables, and the linker may have moved those into the program. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name) ((type)ONCE(dlsym(RTLD_DEFAULT, #name) ?: real_function(#name)))
#endif
