/* Asking mpirun, and waiting for other threads, while the engine goes on. Every call needs the
 * engine's lock unless it says otherwise, and those that wait may drop it. */
#ifndef OMPI_DYNAMIC_REQUEST_H
#define OMPI_DYNAMIC_REQUEST_H

#include "ompi/core/call.h"
#include "opal/job/request.h"

/* Around each change that ompi_await's condition may be waiting for. Any thread. */
void ompi_news_begin(void);
void ompi_news_end(void);

/* False once opal_now_ns has passed `deadline`, unless that is 0. */
bool ompi_await(pml_condition *is_met, void *argument, uint64_t deadline);

/* The caller frees `text`, which is NULL only without memory. */
struct ompi_answer {
    bool has_come, is_granted;
    char *text;
};

/* Starts a request. `answer` must stay until ompi_await_answer has returned. */
void ompi_send_request(const char *words, size_t length, struct ompi_answer *answer);
void ompi_await_answer(struct ompi_answer *answer);

/* Both at once, for up to three words; the last two may be NULL. */
struct ompi_answer ompi_ask(const char *verb, const char *first, const char *second);

/* Gives `error`, and has MPI_Error_string add the reason: a program that handles errors itself
 * sees no message of ours. */
int ompi_with_reason(int error);

#endif
