/* What a rank tells its launcher: notices, traffic, its state, and that the job must end. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "opal/job/findings.h"
#include "opal/pmix/client.h"
#include "opal/pmix/directives.h"
#include "opal/system.h"

struct opal_mpirun_wishes opal_mpirun_wishes;
static _Atomic(void (*)(void)) inquiry_hook;

/* PMIx may read a request's arguments until it calls back. */
struct request {
    pmix_info_t directive;
    pmix_op_cbfunc_t answered;
    opal_job_answered *answered_in_words;
    void *context;
    char bytes[];
};

static void on_answer(pmix_status_t status, pmix_info_t *results, size_t count, void *argument,
                      pmix_release_cbfunc_t release, void *release_context)
{
    struct request *request = argument;
    const char *text =
        count == 1 && results->value.type == PMIX_STRING ? results->value.data.string : "";
    if (request->answered_in_words)
        request->answered_in_words(request->context, *text == OPAL_GRANTED,
                                   *text ? text + 1 : "mpirun does not answer");
    if (request->answered)
        request->answered(status, request->context);
    free(request);
    if (release)
        release(release_context);
}

static pmix_status_t send_directive(const char *key, const void *bytes, size_t length,
                                    const struct request *callbacks)
{
    struct request *request = malloc(sizeof *request + length);
    if (!request)
        return PMIX_ERR_NOMEM;
    *request = *callbacks;
    request->directive.value =
        (pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {request->bytes, length}};
    opal_copy(request->bytes, bytes, length);
    pmix_info_t *directive = &request->directive;
    snprintf(directive->key, sizeof directive->key, "%s", key);
    const pmix_status_t status = PMIx_Job_control_nb(NULL, 0, directive, 1, on_answer, request);
    if (status != PMIX_SUCCESS)
        free(request);
    return status;
}

void opal_client_ask(const char *key, const void *bytes, size_t length, pmix_op_cbfunc_t answered,
                     void *context)
{
    const pmix_status_t status = send_directive(
        key, bytes, length, &(struct request){.answered = answered, .context = context});
    if (status != PMIX_SUCCESS)
        answered(status, context);
}

static bool tell_launcher(const char *key, const void *bytes, size_t length)
{
    return send_directive(key, bytes, length, &(struct request){.context = NULL}) == PMIX_SUCCESS;
}

static bool forward_notice(const char *topic, const char *line)
{
    char notice[2 * OPAL_MESSAGE_MAX];
    const int length = snprintf(notice, sizeof notice, "%s%c%s", topic, '\0', line);
    return (size_t)length < sizeof notice &&
           tell_launcher(OPAL_PMIX_NOTICE, notice, (size_t)length);
}

bool opal_job_tell(enum opal_finding kind, const void *body, size_t length)
{
    uint32_t *finding = opal_client.own_launcher ? malloc(sizeof *finding + length) : NULL;
    if (!finding)
        return false;
    *finding = kind;
    opal_copy(finding + 1, body, length);
    const bool is_sent = tell_launcher(OPAL_PMIX_FINDING, finding, sizeof *finding + length);
    free(finding);
    return is_sent;
}

void opal_job_report_traffic(const struct opal_job_traffic *peers, size_t count)
{
    if (opal_mpirun_wishes.profile && count > 0)
        opal_job_tell(OPAL_FINDING_TRAFFIC, peers, count * sizeof *peers);
    if (opal_client.wants_traffic && count > 0)
        tell_launcher(OPAL_PMIX_TRAFFIC, peers, count * sizeof *peers);
}

void opal_job_report_abi(const char *name)
{
    if (opal_client.wants_traffic)
        tell_launcher(OPAL_PMIX_ABI, name, strlen(name));
}

void opal_client_ask_in_words(const char *key, const char *words, size_t length,
                              opal_job_answered *answered, void *context)
{
    const struct request callbacks = {.answered_in_words = answered, .context = context};
    if (send_directive(key, words, length, &callbacks) != PMIX_SUCCESS)
        answered(context, false, "mpirun cannot be reached");
}

static void request_of_mpirun(const char *words, size_t length, opal_job_answered *answered,
                              void *context)
{
    opal_client_ask_in_words(OPAL_PMIX_REQUEST, words, length, answered, context);
}

void opal_client_report_idle(bool is_idle)
{
    uint32_t word = is_idle;
    const pmix_info_t directive = {
        .key = OPAL_PMIX_IDLE,
        .value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)&word, sizeof word}}};
    pmix_info_t *results = NULL;
    size_t count = 0;
    if (opal_client.own_launcher)
        PMIx_Job_control(NULL, 0, &directive, 1, &results, &count);
    if (results)
        PMIX_INFO_FREE(results, count);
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
    prctl(PR_SET_NAME, OPAL_THREAD_PREFIX "pmix");
    /* Pairs with the store in opal_job_on_inquiry. */
    void (*asked)(void) = atomic_load_explicit(&inquiry_hook, memory_order_acquire);
    if (asked)
        asked();
    else if (opal_client_is_in_fence())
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
    opal_launcher_request = request_of_mpirun;
    const uint32_t greeting[] = {false, (uint32_t)getpid()};
    tell_launcher(OPAL_PMIX_IDLE, greeting, sizeof greeting);
}

void opal_client_abort(int exit_status, const char *message)
{
    /* Other launchers print nothing of the message. */
    if (message && !opal_client.own_launcher)
        opal_log("%s", message);
    if (PMIx_Abort(exit_status, message, NULL, 0) != PMIX_SUCCESS && message &&
        opal_client.own_launcher)
        opal_log("%s", message);
}
