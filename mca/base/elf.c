/* What a component's file tells before it is loaded: whether it is whole, and its reach. */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/base/private.h"

static void find_reach(int fd, const ElfW(Phdr) * segment, enum mca_reach *reach)
{
    struct mca_reach_note note = MCA_REACH_NOTE(0);
    char notes[512];
    const ssize_t length =
        pread(fd, notes, opal_min(sizeof notes, segment->p_filesz), (off_t)segment->p_offset);
    if (length < (ssize_t)sizeof note)
        return;
    const char *found = memmem(notes, (size_t)length - sizeof note.reach, &note,
                               offsetof(struct mca_reach_note, reach));
    if (found) {
        memcpy(&note, found, sizeof note);
        *reach = note.reach;
    }
}

/* dlopen maps a file without checking its length, so one that was cut short raises SIGBUS. */
static const char *flaw_in(int fd, enum mca_reach *reach)
{
    struct stat file;
    ElfW(Ehdr) header;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) ||
        pread(fd, &header, sizeof header, 0) != (ssize_t)sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return "it is not a shared library";
    ElfW(Phdr) segments[64];
    if (header.e_phentsize != sizeof segments[0] || header.e_phnum > opal_count_of(segments))
        return "it is damaged, or built for another kind of machine";
    const size_t table_size = header.e_phnum * sizeof segments[0];
    const uint64_t size = (uint64_t)file.st_size;
    if (pread(fd, segments, table_size, (off_t)header.e_phoff) != (ssize_t)table_size)
        return "it is cut short";
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (segments[i].p_offset > size || segments[i].p_filesz > size - segments[i].p_offset)
            return "it is cut short";
        /* A crash during a copy can leave the full length, but zeros in place of the end. */
        ElfW(Dyn) first = {0};
        if (segments[i].p_type == PT_DYNAMIC &&
            (pread(fd, &first, sizeof first, (off_t)segments[i].p_offset) < 0 ||
             first.d_tag == DT_NULL))
            return "it is damaged";
        if (segments[i].p_type == PT_NOTE)
            find_reach(fd, &segments[i], reach);
    }
    return NULL;
}

weft_status mca_inspect_file(const char *path, enum mca_reach *reach, struct opal_reason *reason)
{
    *reach = 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "%s", strerror(errno));
    const char *flaw = flaw_in(fd, reach);
    close(fd);
    return flaw ? opal_fail(reason, WEFT_ERR_INVALID, "%s", flaw) : WEFT_OK;
}
