/* ras: where a job's hosts come from. Only mpirun uses it, on one thread. */
#ifndef MCA_RAS_RAS_H
#define MCA_RAS_RAS_H

#include "mca/base/mca.h"
#include "mca/base/text.h"

enum { RAS_NAME_MAX = 255, RAS_HOSTS_MAX = 1 << 20, RAS_SLOTS_MAX = 1 << 24 };

/* One naming of a host: a line of a hostfile, or an entry of a list. */
struct ras_mention {
    const char *name;
    const char *login; /* or NULL */
    uint16_t port;     /* or 0 */
    bool has_slots;
    bool every_core; /* "n1:*" */
    uint32_t slots;
    uint32_t max_slots; /* 0 for no limit */
};

/* All the mentions of one name, in any letter case. */
struct ras_host {
    const char *name;
    char *login;
    uint16_t port;
    uint32_t index;
    uint32_t mentions;
    uint32_t slots; /* their sum, with 1 for each that gave no count */
    bool has_slots; /* one of them gave a count */
    bool every_core;
    uint32_t max_slots;
    uint32_t part;          /* of an allocation that has several, counted from 1; otherwise 0 */
    bool shares_short_name; /* with a later host */
};

/* If not, the host has as many slots as cores. */
static inline bool ras_host_declares_slots(const struct ras_host *host)
{
    return !host->every_core && (host->has_slots || host->mentions > 1);
}

/* Starts as all zeros. */
struct ras_hosts {
    struct ras_host **hosts; /* in the order of their first mention */
    size_t count;
    struct ras_host **mentions; /* in order, repeats included */
    size_t mention_count;
    size_t capacity;
    void *by_name, *by_short_name;
};

/* Checks and copies the mention. */
OPAL_API weft_status ras_hosts_add(struct ras_hosts *hosts, const struct ras_mention *mention,
                                   struct opal_reason *reason);
OPAL_API void ras_hosts_release(struct ras_hosts *hosts);

/* By the whole name, or else n1 for n1.example and the reverse, if only one host fits. */
OPAL_API struct ras_host *ras_hosts_find(const struct ras_hosts *hosts, const char *name);

/* Reads "[login@]name[:slots]" in place; the name may be an IPv6 address, with or without []. */
OPAL_API weft_status ras_parse_mention(char *text, struct ras_mention *mention,
                                       struct opal_reason *reason);

/* Both add to `hosts`. A hostfile with no host in it is an error. */
OPAL_API weft_status ras_parse_hostfile(const struct mca_text *text, struct ras_hosts *hosts,
                                        struct opal_reason *reason);
OPAL_API weft_status ras_read_hostfile(const char *path, struct ras_hosts *hosts,
                                       struct opal_reason *reason);

/* The same for a scheduler's file with one line for each slot, where a host that is named once has
 * one slot, not one for each core. */
OPAL_API weft_status ras_read_slot_file(const char *path, struct ras_hosts *hosts,
                                        struct opal_reason *reason);

/* A component's `ops`. */
struct ras_ops {
    /* A scheduler granted these hosts, so the user can only choose among them. Otherwise they are
     * a default, for when the user names none. */
    bool is_scheduler;
    /* Adds the hosts, or none if this source has nothing to say. */
    weft_status (*allocate)(struct ras_hosts *hosts, struct opal_reason *reason);
};

/* Takes the hosts of the first component that has any; with `schedulers_only`, no default. Logs
 * its errors. */
OPAL_API weft_status ras_allocate(bool schedulers_only, struct ras_hosts *hosts);

#endif
