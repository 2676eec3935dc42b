/* --program. The dynamic linker itself, through ldd, says what a file would load and lack. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/weft_info/info.h"
#include "opal/replacement.h"

/* The first pattern that a line of ldd fits counts. */
static const struct {
    const char *pattern, *abi;
} libraries[] = {{"*/weft/abi/mpich/*", "MPICH"},
                 {"*/weft/abi/openmpi/*", "Open MPI"},
                 {"\t?(*/)libmpi_abi.so*", "standard"},
                 {"\t?(*/)libmpi?(ch|_cray|_gnu*|_ibm|_intel*).so*", NULL}};

struct findings {
    const char *abi;
    bool has_fault;
};

/* As mpirun looks: in PATH and then here, unless the name has a slash. */
static bool find_file(const char *name, char path[PATH_MAX])
{
    struct stat file;
    for (const char *at = strchr(name, '/') ? NULL : getenv("PATH"); at && *at;) {
        const int length = (int)strcspn(at, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length, at, name);
        if (length > 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode))
            return true;
        at += length + (at[length] == ':');
    }
    snprintf(path, PATH_MAX, "%s%s", *name == '/' || *name == '.' ? "" : "./", name);
    if (access(path, R_OK) == 0)
        return true;
    opal_log("cannot read %s: %s", name, strerror(errno));
    return false;
}

/* NULL, with errno set, on failure. */
static FILE *start_ldd(const char *path, pid_t *process)
{
    char audit[PATH_MAX + 32];
    snprintf(audit, sizeof audit, "%s/" OPAL_AUDIT_FILE, mca_component_directory());
    int ends[2];
    if (setenv("LD_AUDIT", audit, 1) != 0 || setenv("LC_ALL", "C", 1) != 0 ||
        pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    const int error = posix_spawnp(process, "ldd", &actions, NULL,
                                   (char *[]){"ldd", "-r", (char *)path, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0)
        return fdopen(ends[0], "r");
    close(ends[0]);
    errno = error;
    return NULL;
}

static void read_line(const char *line, struct findings *findings)
{
    struct opal_lack lack;
    const int name_length = (int)strcspn(line + 1, " ");
    if (opal_find_lack(&(const char *){line}, line + strlen(line), &lack)) {
        printf("Weft lacks: %s, for %s\n", lack.symbol, lack.file);
        findings->has_fault = true;
        return;
    }
    if (strstr(line, " => not found")) {
        printf("Not installed: %.*s\n", name_length, line + 1);
        findings->has_fault = true;
        return;
    }
    size_t i = 0;
    while (i < opal_count_of(libraries) && fnmatch(libraries[i].pattern, line, FNM_EXTMATCH) != 0)
        i++;
    if (*line != '\t' || i == opal_count_of(libraries) ||
        (findings->abi && findings->abi == libraries[i].abi))
        return;
    if (!libraries[i].abi)
        printf("Weft cannot replace: %.*s\n", name_length, line + 1);
    else
        printf("%s: %s\n", findings->abi ? "A second ABI" : "ABI", libraries[i].abi);
    findings->has_fault |= !libraries[i].abi || findings->abi;
    findings->abi = libraries[i].abi ? libraries[i].abi : findings->abi;
}

bool info_program(const char *name)
{
    char path[PATH_MAX];
    if (!find_file(name, path))
        return false;
    pid_t process;
    FILE *output = start_ldd(path, &process);
    if (!output) {
        opal_log("cannot run ldd: %s", strerror(errno));
        return false;
    }
    printf("Program: %s\n", path);
    struct findings findings = {0};
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, output) > 0;)
        read_line(line, &findings);
    free(line);
    fclose(output);
    waitpid(process, NULL, 0);

    if (findings.has_fault)
        puts("It fails on Weft if it uses any of that. With --mca mpi_replace_libraries 0, mpirun "
             "leaves a program its own MPI library.");
    else if (findings.abi)
        puts("All that it imports from MPI is there.");
    else
        puts("It is linked with no shared MPI library. For a script, ask about the program or "
             "module that it loads. A static MPI library cannot be replaced.");
    return findings.abi && !findings.has_fault;
}
