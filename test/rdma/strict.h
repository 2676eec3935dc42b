/* What the parts of strict.so share. */
#ifndef TEST_RDMA_STRICT_H
#define TEST_RDMA_STRICT_H

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))
#define REQUIRE(condition) ((condition) ? (void)0 : refuse(#condition))

/* strict.c */
extern struct ibv_context_ops real_ops;
_Noreturn void refuse(const char *condition);

/* profiles.c */
enum trait {
    INFINIBAND = 1 << 0, /* LIDs, a P_Key table, and a subnet manager */
    BOTH_ROCES = 1 << 1, /* each address is in the GID table twice, as v1 and as v2 */
    NO_RC = 1 << 2,      /* it has a transport of its own */
    NO_ATOMICS = 1 << 3,
    GRANTS_NO_INLINE = 1 << 4, /* though it accepts any request */
    PURGES_CQ = 1 << 5,        /* destroying a QP takes its completions away */
    REFUSES_IN_ERROR = 1 << 6, /* posting to a QP in the error state fails, and flushes nothing */
    BAD_RESIZE = 1 << 7        /* a resize that fails frees the CQ */
};

struct profile {
    const char *name;
    int cqe, qp_wr, srq_wr, sge, reads; /* `srq_wr` is 0 without shared receive queues */
    uint32_t inline_data, message;
    unsigned traits;
};

const struct profile *profile(void);
/* Each changes the arguments or results of the call that it is named after. */
void profile_open_device(struct ibv_context *context);
void profile_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);

/* quirks.c */
bool quirk_is(const char *kind);
/* For access("strict:COMMAND", argument). */
void quirk_command(const char *command, int argument);
void quirk_create_qp(struct ibv_qp_init_attr *attr);
void quirk_note_qp(struct ibv_qp *qp);
void quirk_reg_mr(const struct ibv_mr *mr);
void quirk_dereg_mr(const struct ibv_mr *mr);
/* In place of the real post_send, for one request. */
int quirk_post_send(struct ibv_qp *qp, struct ibv_send_wr wr);
/* False to drop the completion. */
bool quirk_complete(struct ibv_qp *qp, struct ibv_wc *completion);

#endif
