#include "ompi/dynamic/request.h"

#include <stdio.h>
#include <stdlib.h>

#include "ompi/core/error.h"
#include "opal/lock.h"

/* It is held until the engine has been told, which a waiter could otherwise have closed. */
static struct opal_mutex news_lock = OPAL_MUTEX_INIT;

struct wait {
    pml_condition *is_met;
    void *argument;
};

void ompi_news_begin(void)
{
    opal_lock(&news_lock);
}

void ompi_news_end(void)
{
    pml_alert(ompi_engine.worker);
    opal_unlock(&news_lock);
}

static bool is_met_under_lock(void *argument)
{
    const struct wait *wait = argument;
    opal_lock(&news_lock);
    const bool is_met = wait->is_met(wait->argument);
    opal_unlock(&news_lock);
    return is_met;
}

bool ompi_await(pml_condition *is_met, void *argument, uint64_t deadline)
{
    return pml_sleep_until(ompi_engine.worker, is_met_under_lock, &(struct wait){is_met, argument},
                           deadline);
}

static void on_answer(void *context, bool is_granted, const char *text)
{
    char *copy = strdup(text);
    ompi_news_begin();
    *(struct ompi_answer *)context = (struct ompi_answer){true, is_granted && copy, copy};
    ompi_news_end();
}

void ompi_send_request(const char *words, size_t length, struct ompi_answer *answer)
{
    *answer = (struct ompi_answer){0};
    opal_job_request(words, length, on_answer, answer);
}

static bool has_come(void *answer)
{
    return ((const struct ompi_answer *)answer)->has_come;
}

void ompi_await_answer(struct ompi_answer *answer)
{
    ompi_await(has_come, answer, 0);
}

struct ompi_answer ompi_ask(const char *verb, const char *first, const char *second)
{
    struct ompi_answer answer = {.has_come = true};
    char *words;
    const int length =
        asprintf(&words, "%s%c%s%c%s", verb, '\0', first ? first : "", '\0', second ? second : "");
    if (length < 0)
        return answer;
    ompi_send_request(words, (size_t)length + 1, &answer);
    free(words);
    ompi_await_answer(&answer);
    return answer;
}

int ompi_with_reason(int error)
{
    if (error)
        ompi_error_remember(error, ompi_reason());
    return error;
}
