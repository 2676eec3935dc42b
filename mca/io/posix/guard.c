/* A store into a mapped file raises SIGBUS if the disk is full or damaged, or if somebody has cut
 * the file short. Our handler is in place only while some thread makes such stores. */
#include <setjmp.h>
#include <signal.h>

#include "mca/io/posix/posix.h"
#include "opal/lock.h"

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static size_t guarded_threads;
static struct sigaction displaced; /* the program's */

/* With the usual model, a thread's first access would allocate memory in the handler. */
static _Thread_local sigjmp_buf *escape __attribute__((tls_model("initial-exec")));

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    const bool is_fault = info->si_code == BUS_ADRERR;
    if (is_fault && escape)
        siglongjmp(*escape, 1);
    /* It is the program's. A fault repeats by itself. */
    sigaction(number, &displaced, NULL);
    if (!is_fault)
        (void)raise(number);
}

static void install(void)
{
    const struct sigaction own = {.sa_sigaction = on_signal,
                                  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigaction found;
    opal_lock(&lock);
    guarded_threads++;
    sigaction(SIGBUS, NULL, &found);
    if (found.sa_sigaction != on_signal) {
        displaced = found;
        sigaction(SIGBUS, &own, NULL);
    }
    opal_unlock(&lock);
}

static void withdraw(void)
{
    struct sigaction found;
    opal_lock(&lock);
    sigaction(SIGBUS, NULL, &found);
    if (--guarded_threads == 0 && found.sa_sigaction == on_signal)
        sigaction(SIGBUS, &displaced, NULL);
    opal_unlock(&lock);
}

static bool attempt(void (*store)(void *argument), void *argument)
{
    sigjmp_buf here;
    if (sigsetjmp(here, false)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    store(argument);
    escape = NULL;
    return true;
}

bool posix_guard(void (*store)(void *argument), void *argument)
{
    sigset_t bus, mask;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    install();
    /* A fault whose signal is blocked ends the process. */
    pthread_sigmask(SIG_UNBLOCK, &bus, &mask);
    const bool is_done = attempt(store, argument);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    withdraw();
    return is_done;
}
