/* What a rank tells its launcher: notices, traffic, its state, and that the job must end. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "opal/pmix/client.h"
#include "opal/pmix/launcher.h"

static _Atomic(void (*)(void)) inquiry_hook;

/* PMIx may read a request's arguments until it calls back. */
struct telling {
    pmix_info_t directive;
    char bytes[];
};

static void on_told(pmix_status_t status, pmix_info_t *results, size_t count, void *telling,
                    pmix_release_cbfunc_t release, void *release_context)
{
    (void)status, (void)results, (void)count;
    free(telling);
    if (release)
        release(release_context);
}

/* Does not block, so any thread may call it. PMIx keeps requests in order. */
static bool tell_launcher(const char *key, const void *bytes, size_t length)
{
    struct telling *telling = malloc(sizeof *telling + length);
    if (!telling)
        return false;
    opal_copy(telling->bytes, bytes, length);
    pmix_info_t *directive = &telling->directive;
    *directive =
        (pmix_info_t){.value = {.type = PMIX_BYTE_OBJECT, .data.bo = {telling->bytes, length}}};
    snprintf(directive->key, sizeof directive->key, "%s", key);
    const pmix_status_t status = PMIx_Job_control_nb(NULL, 0, directive, 1, on_told, telling);
    if (status != PMIX_SUCCESS)
        free(telling);
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

static bool forward_notice(const char *topic, const char *line)
{
    char notice[2 * OPAL_MESSAGE_MAX];
    const int length = snprintf(notice, sizeof notice, "%s%c%s", topic, '\0', line);
    return (size_t)length < sizeof notice &&
           tell_launcher(OPAL_PMIX_NOTICE, notice, (size_t)length);
}

void opal_job_report_traffic(const struct opal_job_traffic *peers, size_t count)
{
    if (opal_client.wants_traffic && count > 0)
        tell_launcher(OPAL_PMIX_TRAFFIC, peers, count * sizeof *peers);
}

bool opal_client_report_meeting(uint32_t number)
{
    return tell_launcher(OPAL_PMIX_MEETING, &number, sizeof number);
}

void opal_job_on_inquiry(void (*asked)(void))
{
    atomic_store_explicit(&inquiry_hook, asked, memory_order_release);
}

void opal_job_answer_inquiry(const char *text)
{
    if (opal_client.own_launcher)
        tell_launcher(OPAL_PMIX_STATE, text, strlen(text));
}

static void on_inquiry(size_t handler, pmix_status_t event, const pmix_proc_t *source,
                       pmix_info_t info[], size_t info_count, pmix_info_t results[],
                       size_t result_count, pmix_event_notification_cbfunc_fn_t done, void *context)
{
    (void)handler, (void)event, (void)source, (void)info, (void)info_count, (void)results,
        (void)result_count;
    /* Pairs with the store in opal_job_on_inquiry. */
    void (*asked)(void) = atomic_load_explicit(&inquiry_hook, memory_order_acquire);
    if (asked)
        asked();
    else if (opal_client_is_in_fence() || opal_client_awaits_host())
        opal_job_answer_inquiry("in MPI_Init, waiting for the other ranks to call it");
    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

/* Giving PMIx this callback keeps the registration from blocking. */
static void on_registered(pmix_status_t status, size_t handler, void *context)
{
    (void)status, (void)handler, (void)context;
}

void opal_client_start_reports(void)
{
    static pmix_status_t inquiry = OPAL_PMIX_INQUIRY;
    PMIx_Register_event_handler(&inquiry, 1, NULL, 0, on_inquiry, on_registered, NULL);
    opal_log_set_forwarder(forward_notice);
}

static void wait_seconds(time_t seconds)
{
    struct timespec left = {.tv_sec = seconds};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Another thread may be inside stdio, blocked on a stream whose lock it holds. */
static void flush_if_free(FILE *stream)
{
    if (ftrylockfile(stream) != 0)
        return;
    fflush(stream);
    funlockfile(stream);
}

void opal_job_abort(int exit_status, const char *message)
{
    /* Only the low byte reaches the shell, and a failure must not read as success there. */
    const int status = exit_status != 0 && (exit_status & 0xff) == 0 ? 1 : exit_status & 0xff;
    flush_if_free(stdout);
    flush_if_free(stderr);
    /* Other launchers print nothing of the message. */
    if (message && !opal_client.own_launcher)
        opal_log("%s", message);
    if (opal_client.connected && PMIx_Abort(status, message, NULL, 0) != PMIX_SUCCESS && message &&
        opal_client.own_launcher)
        opal_log("%s", message);
    _exit(status);
}

void opal_job_abort_for_peer(uint32_t rank, const char *message)
{
    if (opal_client.connected && rank != opal_client.job.self.rank) {
        flush_if_free(stdout);
        wait_seconds(OPAL_CLIENT_PEER_GRACE);
    }
    opal_job_abort(1, message);
}
