/* What the PMIx server asks of its host. All of this runs on PMIx's thread, and only posts. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/pmix/job.h"
#include "opal/pmix/launcher.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    (void)object, (void)done, (void)context;
    orte_post(orte_rank_on_connect, proc->rank, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    (void)object, (void)done, (void)context;
    orte_post(orte_rank_on_finalize, proc->rank, NULL);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int status, const char text[],
                              pmix_proc_t victims[], size_t victim_count, pmix_op_cbfunc_t done,
                              void *context)
{
    (void)object, (void)victims, (void)victim_count;
    struct orte_bytes abort = {0};
    orte_put_number(&abort, (uint32_t)status);
    orte_put_text(&abort, text ? text : "");
    orte_post(orte_rank_on_abort, proc->rank, &abort);
    if (done)
        done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

static bool is_ours(const pmix_proc_t *proc)
{
    return strcmp(proc->nspace, orte_daemon.terms.nspace) == 0;
}

static int compare_numbers(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* False if one of them is not a rank of this job. */
static bool put_members(struct orte_bytes *bytes, const pmix_proc_t procs[], size_t count)
{
    uint32_t *ranks = orte_new(count, sizeof *ranks);
    bool known = true;
    bool whole_job = false;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = procs[i].rank;
        whole_job |= ranks[i] == PMIX_RANK_WILDCARD;
        known &= is_ours(&procs[i]) &&
                 (ranks[i] == PMIX_RANK_WILDCARD || ranks[i] < orte_plan()->rank_count);
    }
    const size_t listed = whole_job ? 0 : count;
    qsort(ranks, listed, sizeof *ranks, compare_numbers);
    orte_put_number(bytes, (uint32_t)listed);
    orte_put(bytes, ranks, listed * sizeof *ranks);
    free(ranks);
    return known;
}

/* PMIx lets a fence go ahead without a rank that died in it, and says so only here. */
static pmix_status_t local_status(const pmix_info_t info[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, PMIX_LOCAL_COLLECTIVE_STATUS) == 0)
            return info[i].value.data.status;
    return PMIX_SUCCESS;
}

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t proc_count,
                              const pmix_info_t info[], size_t info_count, char *data,
                              size_t length, pmix_modex_cbfunc_t done, void *context)
{
    const struct orte_waiter waiter = {done, context};
    struct orte_bytes fence = {0};
    orte_put(&fence, &waiter, sizeof waiter);
    const pmix_status_t status = put_members(&fence, procs, proc_count)
                                     ? local_status(info, info_count)
                                     : PMIX_ERR_BAD_PARAM;
    orte_put(&fence, data, length);
    free(data);
    if (status == PMIX_SUCCESS)
        orte_post(orte_fence_on_local, 0, &fence);
    else
        orte_waiter_answer(waiter, status, NULL, 0);
    orte_bytes_free(&fence);
    return PMIX_SUCCESS;
}

static pmix_status_t on_direct_modex(const pmix_proc_t *proc, const pmix_info_t info[],
                                     size_t info_count, pmix_modex_cbfunc_t done, void *context)
{
    (void)info, (void)info_count;
    if (!is_ours(proc) || proc->rank >= orte_plan()->rank_count ||
        orte_plan()->ranks[proc->rank].host == orte_daemon.host)
        return PMIX_ERR_NOT_FOUND;
    const struct orte_waiter waiter = {done, context};
    struct orte_bytes request = {0};
    orte_put(&request, &waiter, sizeof waiter);
    orte_post(orte_modex_on_local, proc->rank, &request);
    return PMIX_SUCCESS;
}

static int compare_traffic(const void *a, const void *b)
{
    const struct opal_job_traffic *left = a;
    const struct opal_job_traffic *right = b;
    const int order = strncmp(left->transport, right->transport, sizeof left->transport);
    return order ? order : compare_numbers(&left->rank, &right->rank);
}

/* One line for each transport. */
static void print_traffic(struct orte_bytes *text, uint32_t rank, const pmix_byte_object_t *bytes)
{
    const size_t count = bytes->size / sizeof(struct opal_job_traffic);
    struct opal_job_traffic *peers = orte_new(count, sizeof *peers);
    uint32_t *ranks = orte_new(count, sizeof *ranks);
    memcpy(peers, bytes->bytes, count * sizeof *peers);
    qsort(peers, count, sizeof *peers, compare_traffic);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *transport = peers[first].transport;
        uint64_t total = 0;
        for (; end < count && !strncmp(peers[end].transport, transport, sizeof peers->transport);
             end++) {
            ranks[end] = peers[end].rank;
            total += peers[end].bytes;
        }
        orte_print(text, "  rank %u on %s: %.*s to rank%s ", rank, orte_host_name(orte_daemon.host),
                   (int)sizeof peers->transport, transport, end - first > 1 ? "s" : "");
        orte_print_ranges(text, ranks + first, end - first);
        orte_print(text, ", %" PRIu64 " bytes\n", total);
    }
    free(ranks);
    free(peers);
}

static void send_report(enum orte_tag tag, uint32_t rank, const pmix_byte_object_t *bytes)
{
    struct orte_bytes text = {0};
    struct orte_bytes message = orte_message();
    orte_put(&text, bytes->bytes, tag == ORTE_TRAFFIC ? 0 : bytes->size);
    if (tag == ORTE_TRAFFIC)
        print_traffic(&text, rank, bytes);
    if (tag == ORTE_NOTICE) {
        orte_put_text(&message, text.data);
        orte_put_text(&message, text.data + opal_min(strlen(text.data) + 1, text.length));
    } else {
        orte_put_number(&message, rank);
        orte_put_text(&message, text.data);
    }
    orte_send_up(tag, &message);
    orte_bytes_free(&text);
}

/* A directive that the daemon's loop answers. */
struct reply {
    pmix_info_cbfunc_t done;
    void *context;
    pmix_status_t status;
};

static void send_reply(pmix_status_t unused, void *argument)
{
    (void)unused;
    struct reply *reply = argument;
    reply->done(reply->status, NULL, 0, reply->context, NULL, NULL);
    free(reply);
}

/* Any thread. Unlike the callbacks of fences, that of a directive is safe only on PMIx's own
 * thread. A request to deregister nothing gets us there. */
static void on_reply(pmix_status_t status, const char *data, size_t length, void *argument,
                     pmix_release_cbfunc_t free_data, void *data_context)
{
    (void)data, (void)length;
    struct reply *reply = argument;
    reply->status = status;
    free_data(data_context);
    orte_must(PMIx_server_deregister_resources(NULL, 0, send_reply, reply) == PMIX_SUCCESS ? reply
                                                                                           : NULL);
}

static pmix_status_t post_with_waiter(orte_handler *handler, uint32_t rank, pmix_info_cbfunc_t done,
                                      void *context)
{
    struct reply *reply = orte_new(1, sizeof *reply);
    *reply = (struct reply){.done = done, .context = context};
    struct orte_bytes waiter = {0};
    orte_put(&waiter, &(struct orte_waiter){on_reply, reply}, sizeof(struct orte_waiter));
    orte_post(handler, rank, &waiter);
    return PMIX_SUCCESS;
}

static pmix_status_t ask_whether_exited(const pmix_byte_object_t *bytes, pmix_info_cbfunc_t done,
                                        void *context)
{
    pmix_proc_t proc;
    if (bytes->size != sizeof proc)
        return PMIX_ERR_BAD_PARAM;
    memcpy(&proc, bytes->bytes, sizeof proc);
    proc.nspace[PMIX_MAX_NSLEN] = '\0';
    if (!is_ours(&proc) || proc.rank >= orte_plan()->rank_count)
        return PMIX_ERR_BAD_PARAM;
    return post_with_waiter(orte_modex_on_local_exited, proc.rank, done, context);
}

/* That there is such a function also lets clients register files for PMIx to remove. */
static pmix_status_t on_job_control(const pmix_proc_t *proc, const pmix_proc_t targets[],
                                    size_t target_count, const pmix_info_t directives[],
                                    size_t count, pmix_info_cbfunc_t done, void *context)
{
    (void)targets, (void)target_count;
    static const struct {
        const char *key;
        enum orte_tag tag;
    } reports[] = {{OPAL_PMIX_NOTICE, ORTE_NOTICE},
                   {OPAL_PMIX_TRAFFIC, ORTE_TRAFFIC},
                   {OPAL_PMIX_STATE, ORTE_STATE}};
    if (count != 1 || directives->value.type != PMIX_BYTE_OBJECT ||
        !directives->value.data.bo.bytes)
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_byte_object_t *bytes = &directives->value.data.bo;
    if (strcmp(directives->key, OPAL_PMIX_FENCE) == 0)
        return post_with_waiter(orte_rank_on_fence, proc->rank, done, context);
    if (strcmp(directives->key, OPAL_PMIX_HAS_EXITED) == 0)
        return ask_whether_exited(bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_IDLE) == 0) {
        struct orte_bytes word = {0};
        orte_put(&word, bytes->bytes, bytes->size);
        orte_post(orte_rank_on_idle, proc->rank, &word);
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return PMIX_SUCCESS;
    }
    for (size_t i = 0; i < opal_count_of(reports); i++) {
        if (strcmp(directives->key, reports[i].key) != 0)
            continue;
        send_report(reports[i].tag, proc->rank, bytes);
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return PMIX_SUCCESS;
    }
    return PMIX_ERR_NOT_SUPPORTED;
}

pmix_server_module_t orte_server_upcalls = {.client_connected = on_connected,
                                            .client_finalized = on_finalized,
                                            .abort = on_abort,
                                            .fence_nb = on_fence,
                                            .direct_modex = on_direct_modex,
                                            .job_control = on_job_control};
