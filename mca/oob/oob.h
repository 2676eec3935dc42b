/* The contract of an out-of-band channel: tagged messages between the daemons of one job, in order
 * for each pair, over links that are dialled on first use.
 *
 * A channel belongs to the thread that runs its event base. Callbacks come from that loop, never
 * from inside a call made here; they may make every call but `close`. Names have link 0. */
#ifndef MCA_OOB_OOB_H
#define MCA_OOB_OOB_H

#include "mca/base/mca.h"
#include "opal/name.h"

struct event_base;

enum {
    OOB_MESSAGE_MAX = 1 << 30,
    OOB_CONTACT_MAX = 1024 /* with the terminator */
};

struct oob_config {
    struct event_base *base;
    struct opal_name self;
    struct opal_key key; /* the same on every daemon */
    double timeout;      /* seconds until a dial gives up */
    void *context;

    /* Asked when a send finds no link: the peer's `contact`, or NULL. It is copied at once. This
     * one is called from inside `send`. */
    const char *(*contact_of)(void *context, struct opal_name peer);
    /* `body` lasts for the call, and has no alignment. */
    void (*deliver)(void *context, struct opal_name peer, uint32_t tag, const void *body,
                    size_t length);
    /* Once, after everything that arrived from the peer has been delivered. Its queue is dropped
     * and nothing is replayed; later sends to it fail. WEFT_ERR_PEER_FAILED says that a link ended,
     * also because the peer hung up or exited; WEFT_ERR_UNREACHABLE that none could be made;
     * WEFT_ERR_NO_MEMORY that the fault is this process's own.
     * `reason` gives the addresses, the cause and the settings to try, but not the host's name. */
    void (*lost)(void *context, struct opal_name peer, weft_status status, const char *reason);
};

/* The head of a component's own struct. */
struct oob {
    const struct oob_ops *ops;
    /* How to dial us. It holds no secret, and only letters, digits and the marks .:,/_- */
    char contact[OOB_CONTACT_MAX];
};

/* A component's `ops`. */
struct oob_ops {
    /* Starts listening. */
    weft_status (*open)(const struct oob_config *config, struct oob **oob,
                        struct opal_reason *reason);
    /* Drops what is queued, without callbacks. */
    void (*close)(struct oob *oob);

    /* Copies the message into the peer's queue, and dials if there is no link. Errors take nothing:
     * WEFT_ERR_NOT_FOUND without a link or a contact, WEFT_ERR_INVALID for a damaged contact or our
     * own name, WEFT_ERR_LIMIT past OOB_MESSAGE_MAX, WEFT_ERR_NOT_CONNECTED after `lost` or
     * `hang_up`. */
    weft_status (*send)(struct oob *oob, struct opal_name peer, uint32_t tag, const void *body,
                        size_t length);
    /* Sends the rest of the queue and then end of file. Delivery goes on until `lost`, which shows
     * that the peer has had everything. Does nothing for an unknown peer. */
    void (*hang_up)(struct oob *oob, struct opal_name peer);

    /* Bytes for the peer that the kernel has yet to take. */
    size_t (*queued)(const struct oob *oob, struct opal_name peer);
    /* Links that are up now, whoever dialled. */
    size_t (*link_count)(const struct oob *oob);
};

/* Opens the best component that the parameter `oob` allows. Then call through `ops`. */
OPAL_API weft_status oob_open(const struct oob_config *config, struct oob **oob,
                              struct opal_reason *reason);

#endif
