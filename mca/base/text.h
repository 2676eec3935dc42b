/* Text files as people save them: UTF-8, or UTF-16 with a byte-order mark; any line ends; no last
 * newline; no-break spaces. Nothing here keeps state. */
#ifndef MCA_BASE_TEXT_H
#define MCA_BASE_TEXT_H

#include <stdio.h>

#include "opal/log.h"

/* The bytes of a file, its lines, and the bytes of a line: a value must fit in a variable. */
enum { MCA_TEXT_MAX = 64 << 20, MCA_LINES_MAX = 1 << 22, MCA_LINE_MAX = 1 << 16 };

/* U+FFFD in UTF-8, which stands for bytes that are no character. */
#define MCA_TEXT_REPLACEMENT "\xef\xbf\xbd"

struct mca_text {
    const char *name; /* for messages */
    const char *bytes;
    size_t length;
};

/* Reads a file or a pipe of up to MCA_TEXT_MAX bytes. WEFT_ERR_NOT_FOUND if there is none.
 * `path` must outlast `text`. */
OPAL_API weft_status mca_text_load(const char *path, struct mca_text *text,
                                   struct opal_reason *reason);
OPAL_API void mca_text_unload(struct mca_text *text);

/* `line` is trimmed and not empty. The reader may change it, and must copy what it keeps. */
typedef weft_status mca_line_reader(void *context, char *line, unsigned number,
                                    struct opal_reason *reason);

/* Stops at the first error, and puts "name:line: " before its reason. */
OPAL_API weft_status mca_text_each_line(const struct mca_text *text, mca_line_reader *read_line,
                                        void *context, struct opal_reason *reason);

/* The rest work in place. */

OPAL_API char *mca_text_trim(char *text);

/* Cuts the line at a '#' that starts a word outside quotes, and trims it. */
OPAL_API char *mca_text_uncomment(char *line);

/* Takes the next word, in which single or double quotes keep blanks. `*word` is NULL at the end. */
OPAL_API weft_status mca_text_next_word(char **cursor, char **word, struct opal_reason *reason);

/* Moves past the decimal digits at `*cursor`. False if there are none, or they exceed `max`. */
OPAL_API bool mca_text_take_count(const char **cursor, uint32_t max, uint32_t *count);

/* True if `text` is nothing but decimal digits, worth at most `max`. */
OPAL_API bool mca_text_to_count(const char *text, uint32_t max, uint32_t *count);

#endif
