/* Name the place that a call came from, alike in every process: by a symbol or a module, and an offset in it. */

enum { IN_BINDINGS = -2, DEEPEST_BINDINGS = 8 };
static char program_name[256];

static const char *base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

/* Fortran's and C++'s: libmpi_mpifh, libmpi_usempif08, libmpi_cxx, libmpichfort, libmpifort, libmpicxx... */
static bool is_bindings(const char *module)
{
    return !strncmp(module, "libmpi", 6) &&
           (strstr(module, "fort") || strstr(module, "mpif") || strstr(module, "cxx") || strstr(module, "usempi"));
}

static int new_site(const char *function, void *address)
{
    static int sites;
    Dl_info place;
    struct link_map *module;
    if (!dladdr1((char *)address - 1, &place, (void **)&module, RTLD_DL_LINKMAP)) { /* compiled at run time */
        write_text("site\t%s\t\n", function);
        return sites++;
    }
    const char *name = *module->l_name ? base_name(module->l_name) : program_name;
    if (is_bindings(name))
        return IN_BINDINGS;
    char *(*demangle)(const char *, char *, size_t *, int *) = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    bool is_mangled = place.dli_sname && !strncmp(place.dli_sname, "_Z", 2);
    char *readable = is_mangled && demangle ? demangle(place.dli_sname, NULL, NULL, NULL) : NULL;
    uintptr_t from = place.dli_sname ? (uintptr_t)place.dli_saddr : module->l_addr; /* as addr2line counts */
    write_text("site\t%s\t%.800s+0x%zx\n", function, readable ?: place.dli_sname ?: name, (uintptr_t)address - from);
    free(readable);
    dlerror();
    return sites++;
}

static int site_at(const char *function, void *address)
{
    struct entry *known = look_up(SITE, (uintptr_t)address, function);
    if (!known || known->holder != function) /* through a pointer, one place may call several */
        known = remember((struct entry){
            .kind = SITE, .handle = (uintptr_t)address, .holder = function, .number = new_site(function, address)});
    return known->number;
}

/* The number of a function's call from `caller`, or from the code that called the bindings there. */
static int site_of(const char *function, void *caller)
{
    int site = site_at(function, caller);
    if (site == IN_BINDINGS) {
        void *frames[DEEPEST_BINDINGS];
        int count = backtrace(frames, DEEPEST_BINDINGS), frame = 0;
        while (frame < count && frames[frame] != caller)
            frame++;
        while (site == IN_BINDINGS)
            site = site_at(function, ++frame < count ? frames[frame] : NULL);
    }
    return site;
}
