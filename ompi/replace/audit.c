/* Makes a process load Weft's libraries where it asks for MPICH's or Open MPI's. The dynamic linker
 * loads this file for LD_AUDIT, and shows it each library's name before it searches. So it also
 * holds against DT_RPATH, a script's LD_LIBRARY_PATH and a later dlopen, and a process that asks
 * for no MPI library gets none.
 *
 * The linker's lock keeps the calls apart. */
#include "ompi/replace/bare.h"
#include "ompi/replace/restart.h"
#include "opal/replacement.h"

static struct path folder; /* this file's, with a slash; empty to replace nothing */
static bool has_replaced, has_started;

static void find_folder(const char *list)
{
    for (const char *entry = list, *at = list; *at; at++) {
        const char *rest = after(at, "/" OPAL_AUDIT_FILE);
        if (*at == ':')
            entry = at + 1;
        if (rest && (!*rest || *rest == ':')) {
            append(&folder, entry, at + (file_name(OPAL_AUDIT_FILE) - OPAL_AUDIT_FILE) + 1);
            return;
        }
    }
}

/* These describe their own library, and a rank's script may well run one. */
static bool is_tool(const char *program)
{
    static const char *const tools[] = {"ompi_info", "oshmem_info", "mpichversion", "mpivars",
                                        "impi_info"};
    for (size_t i = 0; i < opal_count_of(tools); i++)
        if (is_same(file_name(program), tools[i]))
            return true;
    return false;
}

__attribute__((constructor)) static void start(int argc, char **argv, char **env)
{
    const char *program = argc > 0 ? argv[0] : "";
    for (char **entry = env; *entry && folder.length == 0; entry++)
        if (after(*entry, "LD_AUDIT="))
            find_folder(after(*entry, "LD_AUDIT="));
    restart_prepare(argv, env);
    if (folder.length > 0 && after(file_name(program), "valgrind"))
        restart_with_library_path(folder.text);
    if (is_tool(program))
        folder.length = 0;
}

/* NULL if there is no such file. It lasts until the next call. */
static char *own_file(const char *subfolder, const char *name, const char *name_end)
{
    static struct path path;
    path.length = 0;
    append(&path, folder.text, NULL);
    append(&path, subfolder, NULL);
    append(&path, name, name_end);
    return call_kernel(SYS_faccessat, AT_FDCWD, (long)path.text, F_OK, 0) == 0 ? path.text : NULL;
}

/* "libmpi.so.40.30.4" counts as "libmpi.so.40". */
static char *replacement_of(const char *name)
{
    const char *end = name;
    while (*end && !after(end, ".so."))
        end++;
    if (!*end)
        return NULL;
    for (end = after(end, ".so."); *end && *end != '.';)
        end++;
    char *found = own_file("mpich/", name, end);
    return found ? found : own_file("openmpi/", name, end);
}

/* For a name without a version, such as "libmpi.so", only the file that it links to tells the ABI.
 */
static char *replacement_of_target(const char *link)
{
    static struct path own_link, target;
    const long fd = call_kernel(SYS_openat, AT_FDCWD, (long)link, O_PATH | O_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    own_link.length = 0;
    append(&own_link, "/proc/self/fd/", NULL);
    append_number(&own_link, (size_t)fd);
    read_link(own_link.text, &target);
    call_kernel(SYS_close, fd, 0, 0, 0);
    return replacement_of(file_name(target.text));
}

OPAL_API unsigned la_version(unsigned version)
{
    /* Any has all that we need, but on aarch64 the linker refuses an older one than its own. */
    return version;
}

/* Called with the name as asked for, and then with each path that the linker tries. */
OPAL_API char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie, (void)flag;
    const char *file = file_name(name);
    char *found = NULL;
    if (folder.length > 0 && after(file, "libmpi") && !after(name, folder.text)) {
        found = replacement_of(file);
        if (!found && file != name)
            found = replacement_of_target(name);
        has_replaced |= found != NULL;
    } else if (has_replaced && after(name, "libweft.so.")) {
        /* A library that replaced a path in the search has that path for its $ORIGIN. */
        found = own_file("../../", name, NULL);
    }
    return found ? found : (char *)name;
}

static bool checks_for_leaks(const char *library)
{
    const char *file = file_name(library);
    return after(file, "libasan.") || after(file, "liblsan.") || after(file, "libclang_rt.asan");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
OPAL_API unsigned la_objopen(struct link_map *object, Lmid_t name_space, uintptr_t *cookie)
{
    (void)name_space, (void)cookie;
    if (has_started)
        return 0;
    if (folder.length > 0 && checks_for_leaks(object->l_name))
        restart_with_library_path(folder.text);
    restart_unless_tls_fits(object);
    return 0;
}

OPAL_API void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    has_started |= flag == LA_ACT_CONSISTENT;
}
