/* What the two parts of strict.so share. */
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

/* quirks.c */
bool device_is(const char *kind);
/* Each changes the arguments or results of the call that it is named after. */
void quirk_query_port(struct ibv_port_attr *attr);
void quirk_create_qp(struct ibv_qp_cap *granted);
void quirk_modify_qp(struct ibv_qp_attr *attr, int mask);
void quirk_reg_mr(const struct ibv_mr *mr);
void quirk_dereg_mr(const struct ibv_mr *mr);
/* In place of the real post_send. */
int quirk_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);

#endif
