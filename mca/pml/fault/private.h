/* What the files of this folder share. */
#ifndef MCA_PML_FAULT_PRIVATE_H
#define MCA_PML_FAULT_PRIVATE_H

#include "mca/pml/engine.h"
#include "mca/pml/fault/fault.h"
#include "mca/pml/peer.h"

/* The other members would wait for ever, so without memory this ends the job. */
__attribute__((returns_nonnull)) void *pml_faults_must(void *allocation);

/* A team's members in an order that both sides of an inter-team share. It holds no references. */
struct pml_roster {
    struct pml_group *sides[2]; /* the second is NULL for an intra-team */
    int size;
    int group_start, targets_start;
};

/* members.c */

struct pml_roster pml_roster_of(const struct pml_team *team);
struct opal_name pml_roster_member(const struct pml_roster *roster, int member);
/* -1 if it is no member. */
int pml_roster_find(const struct pml_roster *roster, struct opal_name id);

static inline void pml_set_bit(uint64_t *bits, int index)
{
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

/* `member` is a place in the roster. */
void pml_team_lose(struct pml_team *team, int member, enum pml_fate fate);

/* Sets the bits of the failed members, and of the acknowledged ones among them. */
void pml_team_list_failed(const struct pml_team *team, uint64_t *failed, uint64_t *acknowledged);

/* Breaks the team if its time has come. True if that is yet to come. */
bool pml_team_break_when_due(struct pml_team *team, uint64_t now);

/* memo.c: messages between engines, which pass no matching and need no credit. */

enum pml_memo_kind {
    PML_MEMO_REVOKE,
    PML_MEMO_REVOKE_ALL, /* the receiver sees to it that its own job hears of it */
    PML_MEMO_CONTRIBUTION,
    PML_MEMO_DECISION
};

/* How every memo starts. */
struct pml_memo_head {
    uint32_t kind, context;
};

/* Copies the memo, and drops it if the peer has failed. An urgent one brings the stand-in in. */
void pml_memo_send(struct pml_engine *engine, struct opal_name to, const void *bytes, size_t length,
                   bool is_urgent);

/* Through one living member of each. That is done again when such a member dies. */
void pml_tell_other_worlds_of_revocation(const struct pml_team *team);

/* As if a memo had said so. */
void pml_take_revocation(struct pml_engine *engine, uint64_t members, uint32_t context);

void pml_memos_retry_early(struct pml_engine *engine);
void pml_memos_destroy(struct pml_engine *engine);

/* agreement.c */

/* `team` is NULL if it has been destroyed. False if the memo is malformed. */
bool pml_agreement_on_memo(struct pml_engine *engine, struct pml_team *team, struct opal_name from,
                           const void *bytes, size_t length);
void pml_agreements_lose(struct pml_engine *engine, struct opal_name id);
/* After any loss, and after a connection has failed. */
void pml_agreements_advance(struct pml_engine *engine);
void pml_agreements_close(struct pml_team *team);
void pml_agreements_destroy(struct pml_engine *engine);

#endif
