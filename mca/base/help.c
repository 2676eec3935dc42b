#include "mca/base/help.h"

#include <ctype.h>
#include <string.h>

void mca_print_wrapped(const char *text, int indent, size_t width, FILE *out)
{
    while (*text) {
        const char *space = strlen(text) > width ? memrchr(text, ' ', width + 1) : NULL;
        const size_t length = space ? (size_t)(space - text) : strlen(text);
        fprintf(out, "%*s%.*s\n", indent, "", (int)length, text);
        text += length + (space != NULL);
    }
}

enum { GUESS_LENGTH_MAX = 127 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[GUESS_LENGTH_MAX + 1];
    const size_t length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const bool differs = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            const size_t replaced = diagonal + differs;
            diagonal = row[j];
            row[j] = opal_min(replaced, opal_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void mca_guess_offer(struct mca_guess *guess, const char *name)
{
    const size_t length = strlen(guess->typed);
    if (length > GUESS_LENGTH_MAX || strlen(name) > GUESS_LENGTH_MAX)
        return;
    const size_t distance = edit_distance(guess->typed, name);
    if (distance <= (length + 2) / 3 && (!guess->nearest || distance < guess->distance)) {
        guess->nearest = name;
        guess->distance = distance;
    }
}
