/* The contract of a way to start daemons on other hosts. A component only says which command does
 * it; mpirun runs that, and speaks to the daemons through its standard input and output.
 * Everything is called from mpirun's event loop. */
#ifndef MCA_PLM_PLM_H
#define MCA_PLM_PLM_H

#include "mca/base/mca.h"

struct plm_host {
    const char *name;  /* never starts with '-' */
    const char *login; /* NULL for the default */
    uint16_t port;     /* 0 for the default */
    uint32_t part;     /* of an allocation that has several, counted from 1; otherwise 0 */
};

/* What a component builds its command with. Strings are copied. */
struct plm_command {
    void (*add_word)(struct plm_command *command, const char *word);
    /* "NAME=value" for the command's environment, or a bare "NAME" to leave it out. */
    void (*set_variable)(struct plm_command *command, const char *entry);
    /* Whether there is such a program on PATH. */
    bool (*can_run)(const char *program);

    size_t host_count; /* how many of the hosts it starts, from the first */
    const char *noise; /* optional and constant: lines that hold this are not shown to the user */
};

struct plm_limits {
    size_t concurrency;       /* commands whose daemons have yet to answer */
    double timeout;           /* seconds without any new answer; 0 for no limit */
    const char *timeout_name; /* the parameter, for messages */
};

/* A component's `ops`. */
struct plm_ops {
    /* Whether it suits the place where mpirun runs. The first by priority that does is used. */
    bool (*applies)(struct plm_limits *limits);

    /* The command must run `daemon`, a list that ends with NULL, word for word, and pass its
     * standard input to every copy. If it starts several, each must find its host's name in the
     * variable that is added to `daemon` as "--host-variable NAME". */
    weft_status (*compose)(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason);
};

#endif
