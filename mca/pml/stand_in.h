/* The stand-in: the service thread in the engine's place, while the program is outside the library.
 *
 * Three things bring it in. A call that leaves work behind sets a timer, which gives the program
 * time to come back by itself. A peer that has waited for us nudges it (nudge.h). And while work is
 * outstanding it stays on duty, asleep on the engine's descriptors, until the program returns. */
#ifndef MCA_PML_STAND_IN_H
#define MCA_PML_STAND_IN_H

#include <fenv.h>

#include "mca/pml/pml.h"

struct event;
struct pml_engine;
struct pml_queue;

struct pml_stand_in {
    /* The engine's. */
    bool is_enabled;
    bool may_flood;   /* see pml_stand_in_note_receive */
    bool must_hurry;  /* the next briefing sets the shortest delay; see `poll_soon` in btl.h */
    bool has_written; /* a pass has sent what was held back at the last `poll_soon` */
    uint64_t hurried_until; /* by opal_now_ns */
    size_t work;            /* requests under way, and what pml_work_begin counts */
    struct opal_list for_program;
    uint64_t next_stay; /* by opal_now_ns: when a call may next stay for a connection */
    femode_t
        rounding; /* the program's, since reductions must give the same bits on either thread */

    atomic_bool is_timed, is_hurried, is_asleep;
    _Atomic uint32_t delay_ns;

    /* The service thread's, or constant. */
    int timer_fd;
    struct event *timer, *call, *descriptors;
};

/* After a failure, which it logs, pml_dismiss_stand_in cleans up. */
weft_status pml_stand_in_start(struct pml_engine *engine);

/* Has the stand-in briefed when this call leaves. */
void pml_stand_in_note_work(struct pml_engine *engine);

/* The same for work that takes several steps and should not wait between them. */
void pml_stand_in_note_urgent_work(struct pml_engine *engine);

/* A sender that has filled the network's buffers cannot get a nudge through. So a worker that may
 * be owed that much counts as having work. */
OPAL_API void pml_stand_in_note_receive(struct pml_engine *engine, const struct pml_queue *queue,
                                        size_t bytes);

/* The program's: as it finds the stand-in on duty, and as it leaves through the gate. */
void pml_stand_in_relieve(struct pml_engine *engine);
void pml_stand_in_brief(struct pml_engine *engine);

#endif
