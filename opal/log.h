/* Messages for the user, on standard error. Each is one write, so threads and ranks do not mix.
 * Log where an error is first understood, and say what to try. Any thread. */
#ifndef OPAL_LOG_H
#define OPAL_LOG_H

#include "opal/base.h"

enum { OPAL_MESSAGE_MAX = 2048, OPAL_REASON_MAX = 512 };

/* Sets what every message starts with, such as "mpirun" or "weft: rank 3 on n1". */
OPAL_API void opal_log_set_prefix(const char *format, ...) OPAL_PRINTF(1, 2);

/* Prints "<prefix>: <text>" and a newline. */
OPAL_API void opal_log(const char *format, ...) OPAL_PRINTF(1, 2);

/* Like opal_log, but once per `topic`: per job under Weft's mpirun, otherwise per process. */
OPAL_API void opal_log_once(const char *topic, const char *format, ...) OPAL_PRINTF(2, 3);

/* Takes over the printing of opal_log_once, unless it returns false. `line` is whole. */
typedef bool opal_log_forwarder(const char *topic, const char *line);
OPAL_API void opal_log_set_forwarder(opal_log_forwarder *forwarder);

/* `verbosity` is a framework's *_base_verbose parameter. */
#define opal_trace(verbosity, level, ...)          \
    do {                                           \
        if (opal_unlikely((verbosity) >= (level))) \
            opal_log(__VA_ARGS__);                 \
    } while (0)

/* Why something failed, for a caller that decides whether and how to tell the user. */
struct opal_reason {
    char text[OPAL_REASON_MAX];
};

/* Fills `reason`, which may be NULL, and returns `status`. */
OPAL_API weft_status opal_fail(struct opal_reason *reason, weft_status status, const char *format,
                               ...) OPAL_PRINTF(3, 4);

/* This host's name; static. */
OPAL_API const char *opal_hostname(void);

#endif
