#include "opal/replacement.h"

#include <fnmatch.h>
#include <stdio.h>

void opal_remove_audit(char *list)
{
    static const char ours[] = "/" OPAL_AUDIT_FILE;
    for (char *entry = list; *entry;) {
        char *end = entry + strcspn(entry, ":");
        char *next = *end ? end + 1 : end;
        if ((size_t)(end - entry) < strlen(ours) ||
            memcmp(end - strlen(ours), ours, strlen(ours)) != 0)
            entry = next;
        else if (!*end && entry > list)
            *--entry = '\0';
        else
            memmove(entry, next, strlen(next) + 1);
    }
}

static bool is_of_mpi(const char *symbol)
{
    return fnmatch(
               "@(?(P|Q)MPI*|?(p)mpi?(x|r|i)_*|?(o)?(i_)mpi_*|I_MPI_*|OMPI_*|mca_*|opal_*|orte_*|"
               "MPL_*|__?(p|o)mpi*_MOD_*|_Z*N?(K)@(3|4P)MPI*)",
               symbol, FNM_EXTMATCH) == 0;
}

/* The first of `stops` or the end of the line. */
static const char *find_any(const char *at, const char *end, const char *stops)
{
    while (at < end && *at != '\n' && !strchr(stops, *at))
        at++;
    return at;
}

/* The linker writes "...: FILE: undefined symbol: NAME", and ldd "undefined symbol: NAME\t(FILE)".
 */
static void name_file(const char *text, const char *mark, const char *after, const char *end,
                      struct opal_lack *lack)
{
    const char *first = mark, *last = mark;
    if (end - after > 2 && memcmp(after, "\t(", 2) == 0) {
        first = after + 2;
        last = find_any(first, end, "");
        last -= last > first;
    } else if (mark - text >= 2 && memcmp(mark - 2, ": ", 2) == 0) {
        for (first = last = mark - 2; first > text && !strchr("\n:", first[-1]);)
            first--;
        first += first < last && *first == ' ';
    }
    snprintf(lack->file, sizeof lack->file, "%.*s", (int)(last - first), first);
}

bool opal_find_lack(const char **text, const char *end, struct opal_lack *lack)
{
    static const char words[] = "undefined symbol: ";
    for (const char *mark; (mark = memmem(*text, (size_t)(end - *text), words, strlen(words)));) {
        const char *name = mark + strlen(words), *after = find_any(name, end, " \t\r,'\"");
        snprintf(lack->symbol, sizeof lack->symbol, "%.*s", (int)(after - name), name);
        name_file(*text, mark, after, end, lack);
        *text = after;
        if (is_of_mpi(lack->symbol))
            return true;
    }
    return false;
}
