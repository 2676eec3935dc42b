/* What the PMIx server asks of its host. All of this runs on PMIx's thread, and only posts. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/job/job.h"
#include "opal/pmix/directives.h"
#include "orte/daemon/client.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/inspect.h"
#include "orte/daemon/news.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/request.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"

/* Posts a process, and then `length` bytes. */
static void post(orte_handler *handler, const pmix_proc_t *proc, const void *data, size_t length)
{
    struct orte_bytes bytes = {0};
    orte_put_process(&bytes, orte_server_process(proc));
    orte_put(&bytes, data, length);
    orte_post(handler, 0, &bytes);
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    (void)object, (void)done, (void)context;
    post(orte_client_on_connect, proc, NULL, 0);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    (void)object, (void)done, (void)context;
    post(orte_client_on_finalize, proc, NULL, 0);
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
    post(orte_rank_on_abort, proc, abort.data, abort.length);
    orte_bytes_free(&abort);
    if (done)
        done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static int compare_processes(const void *a, const void *b)
{
    const struct orte_process *left = a;
    const struct orte_process *right = b;
    const int order = compare_numbers(left->job, right->job);
    return order ? order : compare_numbers(left->rank, right->rank);
}

static void put_members(struct orte_bytes *bytes, const pmix_proc_t procs[], size_t count)
{
    struct orte_process *members = orte_new(count, sizeof *members);
    for (size_t i = 0; i < count; i++)
        members[i] = orte_server_process(&procs[i]);
    qsort(members, count, sizeof *members, compare_processes);
    orte_put_number(bytes, (uint32_t)count);
    orte_put(bytes, members, count * sizeof *members);
    free(members);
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
    put_members(&fence, procs, proc_count);
    const pmix_status_t status = local_status(info, info_count);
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
    post(orte_modex_on_local, proc, &(struct orte_waiter){done, context},
         sizeof(struct orte_waiter));
    return PMIX_SUCCESS;
}

/* Zero if the two belong on one line. */
static int compare_lines(const struct opal_job_traffic *left, const struct opal_job_traffic *right)
{
    const int order = strncmp(left->transport, right->transport, sizeof left->transport);
    return order ? order : compare_numbers(left->world, right->world);
}

static int compare_traffic(const void *a, const void *b)
{
    const struct opal_job_traffic *left = a;
    const struct opal_job_traffic *right = b;
    const int order = compare_lines(left, right);
    return order ? order : compare_numbers(left->rank, right->rank);
}

/* One line for each transport and job. */
static void print_traffic(struct orte_bytes *text, const pmix_proc_t *proc,
                          const pmix_byte_object_t *bytes)
{
    const struct orte_process sender = orte_server_process(proc);
    const uint64_t own_world = opal_digest(proc->nspace, strlen(proc->nspace));
    const size_t count = bytes->size / sizeof(struct opal_job_traffic);
    struct opal_job_traffic *peers = orte_new(count, sizeof *peers);
    uint32_t *ranks = orte_new(count, sizeof *ranks);
    memcpy(peers, bytes->bytes, count * sizeof *peers);
    qsort(peers, count, sizeof *peers, compare_traffic);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t total = 0;
        for (; end < count && compare_lines(&peers[end], &peers[first]) == 0; end++) {
            ranks[end] = peers[end].rank;
            total += peers[end].bytes;
        }
        orte_print(text, "  %s on %s: %.*s to rank%s ", orte_label(sender.job, sender.rank).text,
                   orte_host_name(orte_daemon.host), (int)sizeof peers->transport,
                   peers[first].transport, end - first > 1 ? "s" : "");
        orte_print_ranges(text, ranks + first, end - first);
        orte_print(text, "%s, %" PRIu64 " bytes\n",
                   peers[first].world == own_world ? "" : " of another job", total);
    }
    free(ranks);
    free(peers);
}

static void send_report(enum orte_tag tag, const pmix_proc_t *proc, const pmix_byte_object_t *bytes)
{
    struct orte_bytes text = {0};
    struct orte_bytes message = orte_message();
    orte_put(&text, bytes->bytes, tag == ORTE_TRAFFIC ? 0 : bytes->size);
    if (tag == ORTE_TRAFFIC)
        print_traffic(&text, proc, bytes);
    if (tag == ORTE_NOTICE) {
        orte_put_text(&message, text.data);
        orte_put_text(&message, text.data + opal_min(strlen(text.data) + 1, text.length));
    } else {
        orte_put_process(&message, orte_server_process(proc));
        orte_put_text(&message, text.data);
    }
    orte_send_up(tag, &message);
    orte_bytes_free(&text);
}

static pmix_status_t pass_on_finding(const pmix_proc_t *proc, const pmix_byte_object_t *bytes,
                                     pmix_info_cbfunc_t done, void *context)
{
    struct orte_reader finding = {.at = bytes->bytes, .left = bytes->size};
    const enum opal_finding kind = orte_take_below(&finding, OPAL_FINDING_STACK);
    if (finding.damaged)
        return PMIX_ERR_BAD_PARAM;
    if (kind == OPAL_FINDING_IDLE)
        post(orte_inspect_on_idle, proc, NULL, 0);
    else
        orte_send_finding(orte_server_process(proc), kind, finding.at, finding.left);
    done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
    return PMIX_SUCCESS;
}

/* A directive that the daemon's loop answers. */
struct reply {
    pmix_info_cbfunc_t done;
    void *context;
    pmix_status_t status;
    pmix_info_t result; /* its string may be NULL */
};

static void free_reply(void *argument)
{
    struct reply *reply = argument;
    free(reply->result.value.data.string);
    free(reply);
}

static void send_reply(pmix_status_t unused, void *argument)
{
    (void)unused;
    struct reply *reply = argument;
    reply->done(reply->status, &reply->result, reply->result.value.data.string != NULL,
                reply->context, free_reply, reply);
}

/* Any thread. Unlike the callbacks of fences, that of a directive is safe only on PMIx's own
 * thread. A request to deregister nothing gets us there. */
static void on_reply(pmix_status_t status, const char *data, size_t length, void *argument,
                     pmix_release_cbfunc_t free_data, void *data_context)
{
    struct reply *reply = argument;
    reply->status = status;
    char *text = length > 0 ? orte_must(strndup(data, length)) : NULL;
    reply->result =
        (pmix_info_t){.key = OPAL_PMIX_REQUEST, .value = {PMIX_STRING, .data.string = text}};
    free_data(data_context);
    orte_must(PMIx_server_deregister_resources(NULL, 0, send_reply, reply) == PMIX_SUCCESS ? reply
                                                                                           : NULL);
}

static pmix_status_t post_with_waiter(orte_handler *handler, const pmix_proc_t *proc,
                                      const pmix_byte_object_t *rest, pmix_info_cbfunc_t done,
                                      void *context)
{
    struct reply *reply = orte_new(1, sizeof *reply);
    *reply = (struct reply){.done = done, .context = context};
    struct orte_bytes bytes = {0};
    orte_put(&bytes, &(struct orte_waiter){on_reply, reply}, sizeof(struct orte_waiter));
    orte_put(&bytes, rest->bytes, rest->size);
    post(handler, proc, bytes.data, bytes.length);
    orte_bytes_free(&bytes);
    return PMIX_SUCCESS;
}

static pmix_status_t ask_about_process(orte_handler *handler, const pmix_byte_object_t *bytes,
                                       pmix_info_cbfunc_t done, void *context)
{
    pmix_proc_t proc;
    if (bytes->size != sizeof proc)
        return PMIX_ERR_BAD_PARAM;
    memcpy(&proc, bytes->bytes, sizeof proc);
    return post_with_waiter(handler, &proc, bytes, done, context);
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
                   {OPAL_PMIX_ABI, ORTE_ABI},
                   {OPAL_PMIX_STATE, ORTE_STATE}};
    if (count != 1 || directives->value.type != PMIX_BYTE_OBJECT ||
        !directives->value.data.bo.bytes)
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_byte_object_t *bytes = &directives->value.data.bo;
    if (strcmp(directives->key, OPAL_PMIX_FENCE) == 0)
        return post_with_waiter(orte_client_on_fence, proc, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_HAS_EXITED) == 0)
        return ask_about_process(orte_modex_on_local_exited, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_IS_STOPPED) == 0)
        return ask_about_process(orte_modex_on_local_stopped, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_REQUEST) == 0)
        return post_with_waiter(orte_request_on_local, proc, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_FINDING) == 0)
        return pass_on_finding(proc, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_NEWS) == 0)
        return post_with_waiter(orte_news_on_local, proc, bytes, done, context);
    if (strcmp(directives->key, OPAL_PMIX_IDLE) == 0) {
        post(orte_client_on_idle, proc, bytes->bytes, bytes->size);
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return PMIX_SUCCESS;
    }
    for (size_t i = 0; i < opal_count_of(reports); i++) {
        if (strcmp(directives->key, reports[i].key) != 0)
            continue;
        send_report(reports[i].tag, proc, bytes);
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
