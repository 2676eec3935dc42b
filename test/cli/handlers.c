/* Checks that MPI_Init and MPI_Finalize leave alone the signals that are caught or ignored. */
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static sigjmp_buf after_fault;

static void on_fault(int number)
{
    (void)number;
    siglongjmp(after_fault, 1);
}

static int count_changed(const struct sigaction *before)
{
    int changed = 0;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (before[number].sa_handler != SIG_DFL && sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != before[number].sa_handler) {
            fprintf(stderr, "the handler of signal %d has changed\n", number);
            changed++;
        }
    }
    return changed;
}

int main(int argc, char **argv)
{
    static struct sigaction before[NSIG];
    signal(SIGSEGV, on_fault);
    signal(SIGFPE, SIG_IGN);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);

    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    volatile char *guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sigsetjmp(after_fault, 1) == 0)
        *guard = 1;
    else
        puts("own handler ran");
    const int changed = count_changed(before);
    MPI_Finalize();
    return changed + count_changed(before) > 0;
}
