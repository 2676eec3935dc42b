#include "orte/daemon/replace.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/base/catalog.h"
#include "mca/base/globals.h"
#include "opal/replacement.h"

enum { SEGMENTS_MAX = 64, ENTRIES_MAX = 512 };

/* Returns how many whole items it has read. */
static size_t read_at(int fd, void *items, size_t size, size_t count, uint64_t offset)
{
    const ssize_t length = pread(fd, items, size * count, (off_t)offset);
    return length > 0 ? (size_t)length / size : 0;
}

static uint64_t offset_of_address(const ElfW(Phdr) * segments, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_filesz)
            return address - segments[i].p_vaddr + segments[i].p_offset;
    return 0;
}

static bool is_weft_library(int fd, uint64_t name_offset)
{
    char name[16] = "";
    read_at(fd, name, 1, sizeof name - 1, name_offset);
    return strncmp(name, "libmpi_abi.so", strlen("libmpi_abi.so")) == 0 ||
           strncmp(name, "libweft", strlen("libweft")) == 0;
}

static bool needs_weft(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[SEGMENTS_MAX];
    ElfW(Dyn) entries[ENTRIES_MAX];
    if (!read_at(fd, &header, sizeof header, 1, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    const size_t segment_count = read_at(fd, segments, sizeof *segments,
                                         opal_min(header.e_phnum, SEGMENTS_MAX), header.e_phoff);
    size_t count = 0;
    for (size_t i = 0; i < segment_count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            count = read_at(fd, entries, sizeof *entries,
                            opal_min(segments[i].p_filesz / sizeof *entries, ENTRIES_MAX),
                            segments[i].p_offset);
    uint64_t names = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == DT_STRTAB)
            names = offset_of_address(segments, segment_count, entries[i].d_un.d_ptr);
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == DT_NEEDED && is_weft_library(fd, names + entries[i].d_un.d_val))
            return true;
    return false;
}

static bool is_linked_with_weft(const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool is_linked = needs_weft(fd);
    close(fd);
    return is_linked;
}

/* An mpirun that a rank's script has started inherits ours, whatever its own parameter says. */
static void set_audit(struct orte_words *env)
{
    const char *inherited = orte_env_get(env, "LD_AUDIT");
    char *others = orte_must(strdup(inherited ? inherited : ""));
    opal_remove_audit(others);
    char *folder = mca_globals.replace_libraries ? realpath(mca_component_directory(), NULL) : NULL;
    if (folder)
        orte_env_set(env, orte_format("LD_AUDIT=%s/" OPAL_AUDIT_FILE "%s%s", folder,
                                      *others ? ":" : "", others));
    else
        orte_env_set(env, orte_format("LD_AUDIT%s%s", *others ? "=" : "", others));
    free(folder);
    free(others);
}

void orte_replace_libraries(struct orte_program *program, const struct orte_plan *plan)
{
    program->is_linked_with_weft = is_linked_with_weft(program->path);
    if (program->is_linked_with_weft)
        return;
    set_audit(&program->env);
    if (plan->rank_count > 1)
        orte_env_set(&program->env, orte_format("PMI_PORT=" OPAL_NO_PMI_PORT));
}

static bool mentions(const char *output, size_t length, const char *words)
{
    return memmem(output, length, words, strlen(words));
}

char *orte_replace_explain(const char *output, size_t length)
{
    struct opal_lack lack;
    if (mca_globals.replace_libraries &&
        opal_find_lack(&(const char *){output}, output + length, &lack))
        return orte_format(
            "%s needs %s, which Weft lacks. To run the program on its own MPI library, "
            "add --mca mpi_replace_libraries 0, or use that library's mpirun.",
            *lack.file ? lack.file : "It", lack.symbol);
    /* MPICH 5 sees that we offer PMIx before it tries the port. */
    if (mentions(output, length, "hostport from " OPAL_NO_PMI_PORT) ||
        mentions(output, length, "unsupported PMI version PMIx"))
        return orte_format(
            "It has loaded an MPI library of MPICH's family, which cannot join this "
            "mpirun. %s, or use that library's mpiexec.",
            mca_globals.replace_libraries
                ? "Weft can replace only a shared library, and needs LD_AUDIT to reach "
                  "the program. See weft_info --program"
                : "Leave mpi_replace_libraries on");
    return NULL;
}
