#include "mca/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/decimal.h"

#define BLANKS " \t\v\f"

/* Returns 0 or an errno value. Either way the caller frees `*bytes`. */
static int read_to_end(int fd, char **bytes, size_t *length)
{
    for (size_t capacity = 0;;) {
        if (*length == capacity) {
            if (capacity > MCA_TEXT_MAX)
                return EFBIG;
            capacity = opal_min(opal_max(2 * capacity, 4096), (size_t)MCA_TEXT_MAX + 1);
            char *larger = realloc(*bytes, capacity);
            if (!larger)
                return ENOMEM;
            *bytes = larger;
        }
        const ssize_t got = read(fd, *bytes + *length, capacity - *length);
        if (got == 0)
            return 0;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            return errno;
    }
}

weft_status mca_text_load(const char *path, struct mca_text *text, struct opal_reason *reason)
{
    char *bytes = NULL;
    size_t length = 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int error = fd < 0 ? errno : read_to_end(fd, &bytes, &length);
    if (fd >= 0)
        close(fd);
    if (error == 0) {
        *text = (struct mca_text){.name = path, .bytes = bytes, .length = length};
        return WEFT_OK;
    }
    free(bytes);
    if (error == EFBIG) {
        opal_fail(reason, WEFT_ERR_LIMIT, "%s is larger than %d MiB", path, MCA_TEXT_MAX >> 20);
        return WEFT_ERR_LIMIT;
    }
    weft_status status = error == EACCES ? WEFT_ERR_DENIED : WEFT_ERR_SYSTEM;
    if (error == ENOENT || error == ENOTDIR)
        status = WEFT_ERR_NOT_FOUND;
    opal_fail(reason, status, "cannot read %s: %s", path, strerror(error));
    return status;
}

void mca_text_unload(struct mca_text *text)
{
    free((char *)text->bytes);
    *text = (struct mca_text){0};
}

/* Writes at most three bytes for every two, and returns the end of them; or NULL, with errno. */
static char *from_utf16(char *out, const char *bytes, size_t length)
{
    iconv_t converter = iconv_open("UTF-8", *bytes == '\xff' ? "UTF-16LE" : "UTF-16BE");
    if ((intptr_t)converter == -1)
        return NULL;
    char *in = (char *)bytes;
    size_t room = 2 * length;
    /* Half of a surrogate pair, as in a comment that an editor cut, does not spoil the file. */
    while (iconv(converter, &in, &length, &out, &room) == (size_t)-1 && length >= 2) {
        out = mempcpy(out, MCA_TEXT_REPLACEMENT, strlen(MCA_TEXT_REPLACEMENT));
        room -= strlen(MCA_TEXT_REPLACEMENT);
        in += 2;
        length -= 2;
    }
    iconv_close(converter);
    /* An odd byte means that the file was cut, or added to in another encoding. A NUL in its place
     * has that line refused. */
    if (length > 0)
        *out++ = '\0';
    return out;
}

/* Drops byte-order marks (`cat` leaves them anywhere), zero-width spaces and DOS's end-of-file
 * mark. Turns no-break spaces into blanks, and every kind of line end into a newline. */
static char *tidy(char *start, const char *end)
{
    char *out = start;
    for (const char *in = start; in < end;) {
        const size_t left = (size_t)(end - in);
        if (left >= 3 && (!memcmp(in, "\xef\xbb\xbf", 3) || !memcmp(in, "\xe2\x80\x8b", 3))) {
            in += 3;
        } else if (left >= 2 && !memcmp(in, "\xc2\xa0", 2)) {
            *out++ = ' ';
            in += 2;
        } else if (*in == '\r') {
            in += left >= 2 && in[1] == '\n' ? 2 : 1;
            *out++ = '\n';
        } else if (left == 1 && *in == '\x1a') {
            in++;
        } else {
            *out++ = *in++;
        }
    }
    return out;
}

weft_status mca_text_each_line(const struct mca_text *text, mca_line_reader *read_line,
                               void *context, struct opal_reason *reason)
{
    if (text->length == 0)
        return WEFT_OK;
    const bool is_utf16 = text->length >= 2 && (!memcmp(text->bytes, "\xff\xfe", 2) ||
                                                !memcmp(text->bytes, "\xfe\xff", 2));
    char *copy = malloc((is_utf16 ? 2 : 1) * text->length + 1);
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "%s: out of memory", text->name);
    char *end = is_utf16 ? from_utf16(copy, text->bytes, text->length)
                         : mempcpy(copy, text->bytes, text->length);
    if (!end) {
        opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                  "%s: iconv cannot read UTF-16 here (%s); save the file as UTF-8", text->name,
                  strerror(errno));
        free(copy);
        return WEFT_ERR_UNSUPPORTED;
    }
    end = tidy(copy, end);
    *end = '\n';

    weft_status status = WEFT_OK;
    struct opal_reason cause = {""};
    unsigned number = 0;
    for (char *next = copy; status == WEFT_OK && next < end;) {
        char *line = next;
        const size_t length = (size_t)((char *)rawmemchr(line, '\n') - line);
        line[length] = '\0';
        next += length + 1;
        if (++number > MCA_LINES_MAX)
            status = opal_fail(&cause, WEFT_ERR_LIMIT, "more than %d lines", MCA_LINES_MAX);
        else if (strlen(line) != length)
            status = opal_fail(&cause, WEFT_ERR_INVALID, "this is not text: it has a NUL byte");
        else if (length > MCA_LINE_MAX)
            status =
                opal_fail(&cause, WEFT_ERR_LIMIT, "a line of more than %d bytes", MCA_LINE_MAX);
        else if (*mca_text_trim(line))
            status = read_line(context, mca_text_trim(line), number, &cause);
    }
    free(copy);
    if (status != WEFT_OK)
        opal_fail(reason, status, "%s:%u: %s", text->name, number, cause.text);
    return status;
}

static bool is_blank(char character)
{
    return character && strchr(BLANKS, character);
}

char *mca_text_trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

char *mca_text_uncomment(char *line)
{
    for (char *at = line; *at; at++) {
        const bool starts_word = at == line || is_blank(at[-1]);
        if (*at == '#' && starts_word) {
            *at = '\0';
            break;
        }
        if ((*at == '"' || *at == '\'') && (starts_word || at[-1] == '=')) {
            char *closing = strchr(at + 1, *at);
            at = closing ? closing : at;
        }
    }
    return mca_text_trim(line);
}

weft_status mca_text_next_word(char **cursor, char **word, struct opal_reason *reason)
{
    char *in = *cursor + strspn(*cursor, BLANKS);
    char *out = in;
    *word = *in ? in : NULL;
    char quote = '\0';
    for (; *in && (quote || !is_blank(*in)); in++) {
        if (*in == quote)
            quote = '\0';
        else if (!quote && (*in == '"' || *in == '\''))
            quote = *in;
        else
            *out++ = *in;
    }
    *cursor = *in ? in + 1 : in;
    *out = '\0';
    return quote ? opal_fail(reason, WEFT_ERR_INVALID, "a %c is never closed", quote) : WEFT_OK;
}

bool mca_text_take_count(const char **cursor, uint32_t max, uint32_t *count)
{
    return opal_take_decimal(cursor, *cursor + strspn(*cursor, "0123456789"), max, count);
}

bool mca_text_to_count(const char *text, uint32_t max, uint32_t *count)
{
    return !text[strspn(text, "0123456789")] && mca_text_take_count(&text, max, count);
}
