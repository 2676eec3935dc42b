#include "opal/installation.h"

#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/folders.h"

static struct opal_installation installation;

/* False for a library that has no components beside it, such as the one in the build directory. */
static bool find_moved_libdir(char libdir[PATH_MAX])
{
    Dl_info library;
    char other[PATH_MAX];
    if (!dladdr(&installation, &library) || !realpath(library.dli_fname, other))
        return false;
    snprintf(libdir, PATH_MAX, "%s", dirname(other));
    if (!strcmp(libdir, WEFT_LIBDIR) || (realpath(WEFT_LIBDIR, other) && !strcmp(libdir, other)))
        return false;
    return snprintf(other, sizeof other, "%s/weft/abi", libdir) < PATH_MAX && !access(other, F_OK);
}

/* A folder outside the prefix has an absolute path for its way, and so stays where it is. */
static void follow(char path[PATH_MAX], const char *libdir, const char *way)
{
    snprintf(path, PATH_MAX, "%s", *way == '/' ? way : libdir);
    if (*way == '/')
        return;
    for (way += strlen("./"); !strncmp(way, "..", 2); way += way[2] ? 3 : 2) {
        char *slash = strrchr(path, '/');
        if (slash)
            *slash = '\0';
    }
    const size_t length = strlen(path);
    if (*way || length == 0)
        snprintf(path + length, PATH_MAX - length, "/%s", way);
}

static void find(void)
{
    const struct {
        char *path;
        const char *configured, *way;
    } folders[] = {{installation.prefix, WEFT_PREFIX, WEFT_WAY_TO_PREFIX},
                   {installation.bindir, WEFT_BINDIR, WEFT_WAY_TO_BINDIR},
                   {installation.libdir, WEFT_LIBDIR, "./"},
                   {installation.includedir, WEFT_INCLUDEDIR, WEFT_WAY_TO_INCLUDEDIR},
                   {installation.componentdir, WEFT_LIBDIR "/weft", "./weft"},
                   {installation.sysconfdir, WEFT_SYSCONFDIR, WEFT_WAY_TO_SYSCONFDIR}};
    char libdir[PATH_MAX];
    installation.is_moved = find_moved_libdir(libdir);
    for (size_t i = 0; i < opal_count_of(folders); i++)
        follow(folders[i].path, libdir,
               installation.is_moved ? folders[i].way : folders[i].configured);
}

const struct opal_installation *opal_installation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find);
    return &installation;
}
