/* Published names. mpirun keeps those of its own jobs, which are looked at first. For the user's
 * other jobs each name is also a file in a private folder, with the service and the port in it. Its
 * publisher keeps it locked, so the kernel tells whether that process still lives. */
#include "ompi/dynamic/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/base/globals.h"
#include "ompi/core/info.h"
#include "ompi/core/text.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/dynamic/port_name.h"
#include "ompi/dynamic/request.h"
#include "opal/fd.h"
#include "opal/system.h"

enum { SERVICE_MAX = 1024, FILE_NAME_SIZE = 64 };

struct entry {
    char service[SERVICE_MAX], port[OMPI_PORT_NAME_SIZE];
};

/* One that this process has published. */
struct name {
    struct opal_list link;
    struct entry entry;
    char file[FILE_NAME_SIZE];
    int fd; /* -1 if it has no file */
};

static struct opal_list names = {&names, &names};

/* The folder */

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    mkdir(path, 0700);
}

/* NULL, with the reason, if it is not there or not private. */
static DIR *open_folder(bool makes, struct opal_reason *reason)
{
    char path[PATH_MAX];
    const char *home = getenv("HOME");
    if (*mca_globals.name_folder)
        snprintf(path, sizeof path, "%s", mca_globals.name_folder);
    else
        snprintf(path, sizeof path, "%s/.weft/names", home && *home ? home : "/nonexistent");
    if (makes && (*mca_globals.name_folder || (home && *home)))
        make_folders(path);
    DIR *folder = opendir(path);
    struct stat about;
    const bool is_open = folder && fstat(dirfd(folder), &about) == 0;
    if (is_open && about.st_uid == geteuid() && !(about.st_mode & 077))
        return folder;
    opal_fail(reason, WEFT_ERR_SYSTEM, "%.300s %s%s. Mend that, or set mpi_name_folder", path,
              is_open ? "is another user's, or open to others" : "cannot be used: ",
              is_open ? "" : strerror(errno));
    if (folder)
        closedir(folder);
    return NULL;
}

/* A file's name has a digest of the service, and then the time, so that the newest sorts last. */
static size_t start_file_name(const char *service, char file[FILE_NAME_SIZE])
{
    return (size_t)snprintf(file, FILE_NAME_SIZE, "name-%016" PRIx64 "-",
                            opal_digest(service, strlen(service)));
}

/* It gets its name only when it is locked and whole. Returns 0 or an errno. */
static int write_file(DIR *folder, struct name *name)
{
    struct timespec now;
    uint32_t random;
    char draft[FILE_NAME_SIZE + 1];
    clock_gettime(CLOCK_REALTIME, &now);
    opal_random(&random, sizeof random);
    const size_t at = start_file_name(name->entry.service, name->file);
    snprintf(name->file + at, sizeof name->file - at, "%016" PRIx64 "-%08" PRIx32,
             (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec, random);
    snprintf(draft, sizeof draft, ".%s", name->file);
    const int created = openat(dirfd(folder), draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (created < 0)
        return errno;
    const int fd = opal_fd_move_up(created);
    int error = fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ? 0 : errno;
    if (error == 0)
        error = opal_write_all(fd, &name->entry, sizeof name->entry);
    if (error == 0 &&
        (fdatasync(fd) != 0 || renameat(dirfd(folder), draft, dirfd(folder), name->file) != 0))
        error = errno;
    if (error == 0) {
        name->fd = fd;
        return 0;
    }
    unlinkat(dirfd(folder), draft, 0);
    close(fd);
    return error;
}

/* False if its publisher is gone, and then the file goes too. */
static bool read_file(DIR *folder, const char *file, struct entry *entry)
{
    /* Closing a second descriptor would take our own lock away. */
    opal_list_for_each (link, &names) {
        const struct name *name = opal_container_of(link, struct name, link);
        if (strcmp(name->file, file) == 0) {
            *entry = name->entry;
            return true;
        }
    }
    const int fd = openat(dirfd(folder), file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct flock lock = {.l_type = F_RDLCK};
    const bool is_whole = fd >= 0 && read(fd, entry, sizeof *entry) == sizeof *entry &&
                          fcntl(fd, F_GETLK, &lock) == 0;
    if (fd >= 0)
        close(fd);
    if (is_whole && lock.l_type == F_UNLCK)
        unlinkat(dirfd(folder), file, 0);
    entry->service[sizeof entry->service - 1] = entry->port[sizeof entry->port - 1] = '\0';
    return is_whole && lock.l_type != F_UNLCK;
}

/* Finds the newest live file of a service, with that port unless it is NULL. */
static bool find_file(DIR *folder, const char *service, const char *port,
                      char newest[FILE_NAME_SIZE], struct entry *found)
{
    char start[FILE_NAME_SIZE];
    const size_t length = start_file_name(service, start);
    *newest = '\0';
    for (const struct dirent *file; (file = readdir(folder));) {
        struct entry entry;
        if (strncmp(file->d_name, start, length) != 0 || strlen(file->d_name) >= FILE_NAME_SIZE ||
            !read_file(folder, file->d_name, &entry) || strcmp(entry.service, service) != 0 ||
            (port && strcmp(entry.port, port) != 0) || strcmp(file->d_name, newest) < 0)
            continue;
        memcpy(newest, file->d_name, strlen(file->d_name) + 1);
        *found = entry;
    }
    return *newest;
}

/* With a port, it removes the file too. */
static bool search_folder(const char *service, const char *port, struct entry *found)
{
    char file[FILE_NAME_SIZE];
    DIR *folder = open_folder(false, NULL);
    if (!folder)
        return false;
    const bool is_found = find_file(folder, service, port, file, found);
    if (is_found && port)
        unlinkat(dirfd(folder), file, 0);
    closedir(folder);
    return is_found;
}

static bool add_to_folder(struct name *name, struct opal_reason *reason)
{
    DIR *folder = open_folder(true, reason);
    if (!folder)
        return false;
    /* This clears away what the service's dead publishers have left. */
    find_file(folder, name->entry.service, NULL, (char[FILE_NAME_SIZE]){""},
              &(struct entry){"", ""});
    const int error = write_file(folder, name);
    closedir(folder);
    if (error != 0)
        opal_fail(reason, WEFT_ERR_SYSTEM, "cannot write and lock a file in mpi_name_folder: %s",
                  strerror(error));
    return error == 0;
}

/* This process's names */

static bool ask_mpirun(const char *verb, const struct entry *entry)
{
    const struct ompi_answer answer = ompi_ask(verb, entry->service, entry->port);
    free(answer.text);
    return answer.is_granted;
}

static struct name *find_own(const char *service)
{
    opal_list_for_each (link, &names) {
        struct name *name = opal_container_of(link, struct name, link);
        if (strcmp(name->entry.service, service) == 0)
            return name;
    }
    return NULL;
}

static void forget(struct name *name)
{
    opal_list_remove(&name->link);
    if (name->fd >= 0)
        close(name->fd);
    free(name);
}

static bool withdraw(const struct entry *entry)
{
    const bool was_filed = search_folder(entry->service, entry->port, &(struct entry){"", ""});
    struct name *own = find_own(entry->service);
    if (own && strcmp(own->entry.port, entry->port) == 0)
        forget(own);
    return ask_mpirun("unpublish", entry) || was_filed;
}

void ompi_names_close(void)
{
    while (!opal_list_is_empty(&names)) {
        const struct entry entry = opal_container_of(names.next, struct name, link)->entry;
        withdraw(&entry);
    }
}

void ompi_names_tell_mpirun(void)
{
    /* Other threads may change the list during each request. */
    for (size_t told = 0;; told++) {
        struct opal_list *link = names.next;
        for (size_t i = 0; i < told && link != &names; i++)
            link = link->next;
        if (link == &names)
            return;
        ask_mpirun("publish", &opal_container_of(link, struct name, link)->entry);
    }
}

/* The calls */

static int fill_entry(const char *service_name, MPI_Info info, const char *port_name,
                      struct entry *entry)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(service_name);
    OMPI_REQUIRE_POINTER(port_name);
    OMPI_REQUIRE(strlen(service_name) < sizeof entry->service, MPI_ERR_ARG,
                 "service_name is longer than %zu bytes", sizeof entry->service - 1);
    OMPI_REQUIRE(strlen(port_name) < OMPI_PORT_NAME_SIZE, MPI_ERR_PORT,
                 "port_name is longer than any port's name");
    *entry = (struct entry){"", ""};
    memcpy(entry->service, service_name, strlen(service_name));
    memcpy(entry->port, port_name, strlen(port_name));
    return MPI_SUCCESS;
}

/* Another process may have unpublished one of ours. */
static bool is_still_published(const struct name *name)
{
    struct stat file;
    return name->fd >= 0 && fstat(name->fd, &file) == 0 && file.st_nlink > 0;
}

static int publish(const struct entry *entry)
{
    const bool has_mpirun = opal_job_has_mpirun();
    const bool is_new = !has_mpirun || ask_mpirun("publish", entry);
    struct name *earlier = find_own(entry->service);
    OMPI_REQUIRE(is_new && !(earlier && is_still_published(earlier)), MPI_ERR_SERVICE,
                 "\"%.100s\" is published already", entry->service);
    if (earlier)
        forget(earlier);
    struct name *name = malloc(sizeof *name);
    if (!name)
        return ompi_no_memory();
    *name = (struct name){.entry = *entry, .fd = -1};
    struct opal_reason reason;
    const bool is_filed = add_to_folder(name, &reason);
    if (!is_filed && !has_mpirun) {
        free(name);
        return ompi_fail(MPI_ERR_SERVICE, "%s", reason.text);
    }
    if (!is_filed)
        opal_log_once("name-folder", "only this mpirun's jobs can look up its names, because %s",
                      reason.text);
    opal_list_append(&names, &name->link);
    return MPI_SUCCESS;
}

int ompi_publish_name(const char *service_name, MPI_Info info, const char *port_name)
{
    struct entry entry;
    OMPI_TRY(fill_entry(service_name, info, port_name, &entry));
    return ompi_with_reason(publish(&entry));
}

int ompi_unpublish_name(const char *service_name, MPI_Info info, const char *port_name)
{
    struct entry entry;
    OMPI_TRY(fill_entry(service_name, info, port_name, &entry));
    if (withdraw(&entry))
        return MPI_SUCCESS;
    return ompi_with_reason(
        ompi_fail(MPI_ERR_SERVICE, "\"%.100s\" is not published with that port", service_name));
}

int ompi_lookup_name(const char *service_name, MPI_Info info, char *port_name)
{
    struct entry entry;
    OMPI_REQUIRE_POINTER(port_name);
    OMPI_TRY(fill_entry(service_name, info, "", &entry));
    const struct ompi_answer answer = ompi_ask("lookup", service_name, NULL);
    const bool is_found = answer.is_granted || search_folder(service_name, NULL, &entry);
    if (is_found)
        ompi_copy_text(port_name, OMPI_PORT_NAME_SIZE,
                       answer.is_granted ? answer.text : entry.port);
    free(answer.text);
    if (is_found)
        return MPI_SUCCESS;
    return ompi_with_reason(
        ompi_fail(MPI_ERR_NAME, "no running job has published \"%.100s\"", service_name));
}
