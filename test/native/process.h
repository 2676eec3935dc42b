/* What the programs that test weft.h need from the system. They end the program on failure. */
#ifndef TEST_NATIVE_PROCESS_H
#define TEST_NATIVE_PROCESS_H

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "opal/clock.h"
#include "weft.h"

#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))

_Noreturn static inline void unmet(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

static inline double seconds_now(void)
{
    return (double)opal_now_ns() * 1e-9;
}

static inline size_t open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    REQUIRE(directory);
    size_t count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Runs this program again as `role NUMBER`, with the worker's address on its standard input. */
static inline pid_t start_role(weft_worker *worker, const char *role, uint64_t number)
{
    const void *address;
    size_t length;
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)number);
    REQUIRE(weft_worker_address(worker, &address, &length) == WEFT_OK);
    const int input = memfd_create("address", MFD_CLOEXEC);
    REQUIRE(pwrite(input, address, length, 0) == (ssize_t)length);
    const pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(input, STDIN_FILENO);
        execl("/proc/self/exe", role, role, text, (char *)NULL);
        _exit(127);
    }
    REQUIRE(pid > 0);
    close(input);
    return pid;
}

static inline weft_endpoint connect_to_parent(weft_worker *worker, weft_error_mode mode)
{
    char address[4096];
    const ssize_t length = pread(STDIN_FILENO, address, sizeof address, 0);
    weft_endpoint endpoint;
    REQUIRE(length > 0);
    REQUIRE(weft_connect(worker, address, (size_t)length, mode, NULL, &endpoint) == WEFT_OK);
    return endpoint;
}

static inline uint8_t pattern_at(size_t offset, uint64_t tag)
{
    return (uint8_t)(tag * 31 + offset + offset / 251);
}

#endif
