/* The engine's state for faults, and what the other files of the engine call. */
#ifndef MCA_PML_FAULT_STATE_H
#define MCA_PML_FAULT_STATE_H

#include "mca/pml/pml.h"

struct event;
struct pml_engine;
struct pml_memo;

enum pml_fate {
    PML_ALIVE,
    PML_LEFT, /* in good order; it counts as failed only on a team that turns out to need it */
    PML_DEAD
};

struct pml_loss {
    struct opal_name id;
    enum pml_fate fate;
};

struct pml_faults {
    bool is_tolerated;
    bool has_made_world;
    bool is_turn_due;
    struct pml_request turn; /* its callback acts on what has happened, outside any BTL */
    struct event *tick;
    atomic_bool wants_turn;
    struct opal_list news; /* under the owner's `notices_lock` */
    struct pml_loss *losses;
    size_t loss_count;
    struct opal_list early_memos; /* for teams that are about to be made */
    struct opal_list agreements;  /* see agreement.c */
};

/* A failed connection does not show that the peer is dead. So its requests are parked, and end only
 * when mpirun has spoken. */
struct pml_peer_faults {
    enum pml_fate fate;
    bool has_left; /* by mpirun's word, while its last frames may still be on their way */
    bool is_reported;
    uint64_t suspected_at; /* or 0 */
    struct opal_list parked;
    struct pml_memo *memo; /* of which a part has arrived */
};

/* detector.c */

void pml_faults_init(struct pml_faults *faults);
weft_status pml_faults_tolerate(struct pml_engine *engine);
/* No more news comes. Without the lock. */
void pml_faults_stop(struct pml_engine *engine);
void pml_faults_destroy(struct pml_engine *engine);

/* These three are safe inside an upcall. */
void pml_faults_request_turn(struct pml_engine *engine);
/* Something needs a peer whose connection has failed. */
void pml_suspect(struct pml_peer *peer);
/* For a request that ends with its peer's failure. False if it is to be reported now. */
bool pml_park(struct pml_request *request);

void pml_faults_forget_peer(struct pml_peer *peer);

/* A team has its members. */
void pml_faults_add_team(struct pml_team *team);
/* It is being destroyed. */
void pml_faults_remove_team(struct pml_team *team);

/* members.c */

/* What ends the requests of that context, if anything does. */
weft_status pml_context_error(const struct pml_team *team, uint32_t context);

/* team.c: fails the collectives and windows of the team, of its whole and of all their parts. */
void pml_team_break(struct pml_team *team);

/* memo.c */

/* False if the frame is malformed. */
bool pml_on_memo_frame(struct pml_peer *peer, uint64_t total, const void *body, size_t length);

/* agreement.c */

/* Whether an agreement of a destroyed team still uses that context. */
bool pml_is_still_agreeing(struct pml_engine *engine, uint32_t context);

#endif
