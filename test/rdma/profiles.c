/* The part of strict.so that makes a software device pose as an adapter: STRICT_DEVICE=PROFILE.
 *
 * The limits and traits are those of the drivers, in Linux's drivers/infiniband and rdma-core's
 * providers. Where the firmware reports a limit, the figure is a usual one. The software device's
 * own limits hold too. cxgb4 is for siw, irdma for either, and the others are for Soft-RoCE. */
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/rdma/strict.h"

#define REAL_CM(name) ((__typeof__(name) *)dlsym(dlopen("librdmacm.so.1", RTLD_NOW), #name))

enum { ANY = 1 << 30, FULL_PKEY_INDEX = 2, IPV4_GID_INDEX = 1 };

static const struct profile profiles[] = {
    {"", ANY, ANY, ANY, ANY, ANY, ANY, ANY, 0},
    /* Inline data shares a descriptor of 512 bytes with the other segments. */
    {"mlx5-ib", 4194303, 32768, 32767, 30, 16, 412, 1U << 30, INFINIBAND | PURGES_CQ},
    {"mlx5-roce", 4194303, 32768, 32767, 30, 16, 412, 1U << 30, BOTH_ROCES | PURGES_CQ},
    {"hfi1", 0x2fffff, 0x3fff, 0x1ffff, 0x60, 16, ANY, 1U << 31, INFINIBAND | GRANTS_NO_INLINE},
    /* The E810. */
    {"irdma", 1048575, 4063, 0, 13, 127, 101, INT32_MAX, NO_ATOMICS | PURGES_CQ},
    {"bnxt_re", 1048575, 65407, 65535, 6, 126, 96, 1U << 30,
     BOTH_ROCES | NO_ATOMICS | PURGES_CQ | BAD_RESIZE},
    {"cxgb4", 65518, 8189, 0, 4, 16, 280, ANY, NO_ATOMICS | REFUSES_IN_ERROR},
    {"efa", ANY, ANY, 0, 2, 0, 32, ANY, NO_RC},
    /* No adapter is as small, so that every limit is met. */
    {"small", 128, 16, 32, ANY, 1, 40, 64 * 1024, 0},
    {"no-srq", 128, 16, 0, 1, 1, 40, 64 * 1024, 0}};

const struct profile *profile(void)
{
    const char *name = getenv("STRICT_DEVICE");
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, name ? name : "") == 0)
            return &profiles[i];
    refuse("a profile of that name");
}

static bool has(enum trait trait)
{
    return profile()->traits & trait;
}

/* A port with the address 10.9.RAIL.HOST has the LID 256 * RAIL + HOST. */
static uint16_t lid_of(struct ibv_context *context, uint8_t port)
{
    union ibv_gid gid;
    REQUIRE(REAL(ibv_query_gid)(context, port, IPV4_GID_INDEX, &gid) == 0);
    return (uint16_t)(gid.raw[14] << 8 | gid.raw[15]);
}

static uint8_t service_level_of(uint16_t lid)
{
    return (uint8_t)(lid % 7 + 2);
}

static int (*real_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t length)
{
    const int error = real_query_port(context, port, attr, length);
    if (attr->max_msg_sz > profile()->message)
        attr->max_msg_sz = profile()->message;
    if (has(INFINIBAND)) {
        attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
        attr->lid = lid_of(context, port);
        attr->pkey_tbl_len = FULL_PKEY_INDEX + 1;
        attr->flags = 0;
    }
    return error;
}

void profile_open_device(struct ibv_context *context)
{
    real_query_port = verbs_get_ctx(context)->query_port;
    verbs_get_ctx(context)->query_port = query_port;
    if (has(NO_RC))
        context->device->transport_type = IBV_TRANSPORT_UNSPECIFIED;
}

static void translate_path(struct ibv_ah_attr *path)
{
    if (has(BOTH_ROCES)) {
        REQUIRE(path->is_global && path->grh.sgid_index % 2 == 1); /* the fabric routes */
        path->grh.sgid_index /= 2;
    }
    if (!has(INFINIBAND) || (path->is_global && quirk_is("trials")))
        return;
    REQUIRE(path->dlid != 0 && !path->is_global);
    REQUIRE(!quirk_is("service-levels") || path->sl == service_level_of(path->dlid));
    path->is_global = 1;
    path->grh = (struct ibv_global_route){
        .dgid.raw = {[10] = 0xff, 0xff, 10, 9, (uint8_t)(path->dlid >> 8), (uint8_t)path->dlid},
        .sgid_index = IPV4_GID_INDEX,
        .hop_limit = 1};
    path->dlid = 0;
}

/* STRICT_LAX=1 lets other libraries, which take the first P_Key, run on these profiles. */
void profile_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    REQUIRE(!(mask & IBV_QP_MAX_QP_RD_ATOMIC) || attr->max_rd_atomic <= profile()->reads);
    REQUIRE(!(mask & IBV_QP_MAX_DEST_RD_ATOMIC) || attr->max_dest_rd_atomic <= profile()->reads);
    REQUIRE(!(mask & IBV_QP_ACCESS_FLAGS) || !has(NO_ATOMICS) ||
            !(attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC));
    if ((mask & IBV_QP_AV) && qp->context->device->transport_type == IBV_TRANSPORT_IB)
        translate_path(&attr->ah_attr);
    if ((mask & IBV_QP_PKEY_INDEX) && has(INFINIBAND)) {
        REQUIRE(attr->pkey_index == FULL_PKEY_INDEX || quirk_is("trials") || getenv("STRICT_LAX"));
        attr->pkey_index = 0;
    }
}

static void limit(int *value, int most)
{
    if (*value > most)
        *value = most;
}

#pragma GCC visibility push(default)

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    const int error = REAL(ibv_query_device)(context, device_attr);
    limit(&device_attr->max_cqe, profile()->cqe);
    limit(&device_attr->max_qp_wr, profile()->qp_wr);
    limit(&device_attr->max_srq_wr, profile()->srq_wr);
    limit(&device_attr->max_srq, profile()->srq_wr ? ANY : 0);
    limit(&device_attr->max_sge, profile()->sge);
    limit(&device_attr->max_qp_rd_atom, profile()->reads);
    limit(&device_attr->max_qp_init_rd_atom, profile()->reads);
    if (has(NO_ATOMICS))
        device_attr->atomic_cap = IBV_ATOMIC_NONE;
    return error;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    if (!has(INFINIBAND))
        return REAL(ibv_query_gid)(context, port_num, index, gid);
    const uint16_t lid = lid_of(context, port_num);
    *gid = (union ibv_gid){.raw = {0xfe, 0x80, [14] = (uint8_t)(lid >> 8), (uint8_t)lid}};
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    const uint32_t copies = has(BOTH_ROCES) ? 2 : 1;
    const int error =
        REAL(_ibv_query_gid_ex)(context, port_num, gid_index / copies, entry, flags, entry_size);
    if (copies == 2 && gid_index % 2 == 0)
        entry->gid_type = IBV_GID_TYPE_ROCE_V1;
    return error;
}

/* The default partition is for management only, as many sites have it. */
int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    static const uint16_t table[] = {0x7fff, 0, [FULL_PKEY_INDEX] = 0x8001};
    if (!has(INFINIBAND))
        return REAL(ibv_query_pkey)(context, port_num, index, pkey);
    *pkey = htobe16(table[index]);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah_attr path = *attr;
    translate_path(&path);
    return REAL(ibv_create_ah)(pd, &path);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    if (has(BAD_RESIZE))
        refuse("the CQ that its failed resize has just freed");
    return REAL(ibv_resize_cq)(cq, cqe);
}

/* These two stand in for the subnet manager, which has a service level for each LID. */
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    if (dst_addr->sa_family != AF_IB || !quirk_is("service-levels"))
        return REAL_CM(rdma_resolve_addr)(id, src_addr, dst_addr, timeout_ms);
    memcpy(&id->route.addr.dst_storage, dst_addr, sizeof(struct sockaddr_ib));
    return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    const struct sockaddr_ib *to = (const void *)&id->route.addr.dst_storage;
    if (to->sib_family != AF_IB)
        return REAL_CM(rdma_resolve_route)(id, timeout_ms);
    REQUIRE(to->sib_pkey == htobe16(0x8001) &&
            (id->route.path_rec = calloc(1, sizeof *id->route.path_rec)));
    id->route.path_rec->sl = service_level_of(be16toh(to->sib_addr.sib_addr16[7]));
    id->route.num_paths = 1;
    fprintf(stderr, "strict: a path record\n");
    return 0;
}
