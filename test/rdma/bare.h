/* btl/openib under a small stand-in for the engine, which checks every frame. One thread drives any
 * number of workers, and so decides exactly who is inside the library. */
#ifndef TEST_RDMA_BARE_H
#define TEST_RDMA_BARE_H

#include "mca/btl/base/base.h"
#include "test/native/process.h"

enum { LINKS_MAX = 1024, WORKERS_MAX = 4, LONG_FRAME = 12288 };

/* One end of a link. Frame i holds the pattern from byte i % 256 on. */
struct end {
    struct btl_endpoint *endpoint; /* while it is attached */
    weft_status failure;
    uint64_t sent, received;
};

struct worker {
    struct btl_owner owner;
    struct btl_module *module;
    bool is_away;               /* it gets no turns */
    struct end ends[LINKS_MAX]; /* by link, less one */
};

/* What another process needs to dial a worker. */
struct contact {
    struct opal_name name;
    struct opal_key key;
    size_t length;
    uint8_t address[BTL_ADDRESS_MAX];
};

struct operation {
    struct btl_transfer transfer;
    bool is_done;
    weft_status status;
};

extern const struct btl_ops *ops;
extern uint8_t pattern[LONG_FRAME + 256];

struct worker *start_worker(bool trusts_peers, double connect_timeout);
void stop_workers(void);

struct contact contact_of(const struct worker *worker);
void start_dialling(struct worker *from, const struct contact *to, unsigned link);
/* Waits until both ends are attached. */
void join(struct worker *from, struct worker *to, unsigned link);

/* Gives each worker that is not away a pass, and rests if none had work. */
void take_turns(void);

/* Takes turns while the condition is false, and before each runs the statement that follows. */
#define TURNS_UNTIL(condition)                                  \
    for (const double end_ = seconds_now() + 900; !(condition); \
         REQUIRE(seconds_now() < end_), take_turns())

/* False if there is no room. */
bool try_to_send(struct end *end, size_t length);

void start_operation(struct operation *operation, const struct end *end,
                     struct btl_transfer transfer);
weft_status await_operation(const struct operation *operation);

/* One of the component's counters, by the end of its name. */
uint64_t counter(const char *name);

/* For test/rdma/quirks.c. */
void command(const char *name, int argument);

#endif
