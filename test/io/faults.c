/* File systems that are slow, full or broken. This program's pread, pwrite and fcntl replace
 * the C library's. */
#undef _FORTIFY_SOURCE
#include "test/io/files.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum fault { NONE, STINGY, HELD, BROKEN, LOCAL_LOCKS };

static _Atomic enum fault fault;
static atomic_int faulty_calls;
static _Atomic off_t broken_byte;

static ssize_t transfer(long call, int descriptor, const struct iovec *parts, int count, off_t at)
{
    const enum fault now = fault;
    const int turn = now == NONE ? 0 : faulty_calls++;
    struct iovec first = parts[0];
    while (fault == HELD)
        usleep(1000);
    if (now == STINGY && turn % 3 == 0)
        return errno = EINTR, -1;
    if (now == STINGY && (turn % 3 == 1 || count == 1)) {
        first.iov_len = (first.iov_len + 1) / 2;
        parts = &first;
        count = 1;
    } else if (now == STINGY) {
        count = (count + 1) / 2;
    }
    off_t end = at;
    for (int i = 0; i < count; i++)
        end += (off_t)parts[i].iov_len;
    if (now == BROKEN && at <= broken_byte && broken_byte < end)
        return errno = EIO, -1;
    return syscall(call, descriptor, parts, count, at, 0);
}

#define EXPORTED __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names */
EXPORTED ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t at)
{
    return transfer(SYS_pwritev, descriptor, &(struct iovec){(void *)data, bytes}, 1, at);
}

EXPORTED ssize_t pread(int descriptor, void *data, size_t bytes, off_t at)
{
    return transfer(SYS_preadv, descriptor, &(struct iovec){data, bytes}, 1, at);
}

EXPORTED ssize_t pwritev(int descriptor, const struct iovec *parts, int count, off_t at)
{
    return transfer(SYS_pwritev, descriptor, parts, count, at);
}

EXPORTED ssize_t preadv(int descriptor, const struct iovec *parts, int count, off_t at)
{
    return transfer(SYS_preadv, descriptor, parts, count, at);
}

/* A store into a mapping would not meet the damage. */
EXPORTED void *mmap(void *address, size_t length, int rights, int flags, int descriptor, off_t at)
{
    struct stat about;
    if (fault == BROKEN && fstat(descriptor, &about) == 0 && about.st_nlink > 0)
        return errno = ENODEV, MAP_FAILED;
    return mmap64(address, length, rights, flags, descriptor, at);
}

EXPORTED int fcntl(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (fault == LOCAL_LOCKS && (command == F_OFD_SETLK || command == F_OFD_SETLKW)) {
        faulty_calls++;
        return 0;
    }
    return fcntl64(descriptor, command, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void begin_fault(enum fault kind)
{
    faulty_calls = 0;
    fault = kind;
    MPI_Barrier(WORLD);
}

static void end_fault(void)
{
    CHECK(sum_over(WORLD, faulty_calls) > 0);
    fault = NONE;
}

enum form { INDEPENDENT, COLLECTIVE, IMMEDIATE, IMMEDIATE_COLLECTIVE, FORMS };

static int start(MPI_File file, enum form form, bool is_write, void *data, int bytes,
                 MPI_Request *request)
{
    if (is_write)
        return (form == IMMEDIATE ? MPI_File_iwrite_at : MPI_File_iwrite_at_all)(
            file, 0, data, bytes, MPI_BYTE, request);
    return (form == IMMEDIATE ? MPI_File_iread_at : MPI_File_iread_at_all)(file, 0, data, bytes,
                                                                           MPI_BYTE, request);
}

static int move(MPI_File file, enum form form, bool is_write, void *data, int bytes)
{
    MPI_Status status;
    MPI_Request request;
    int error;
    if (form >= IMMEDIATE) {
        error = start(file, form, is_write, data, bytes, &request);
        error = error ? error : MPI_Wait(&request, &status);
    } else if (is_write) {
        error = (form ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, data, bytes, MPI_BYTE,
                                                                   &status);
    } else {
        error = (form ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, data, bytes, MPI_BYTE,
                                                                 &status);
    }
    CHECK(error || count_in(&status, MPI_BYTE) == bytes);
    return error;
}

/* Calls move a part of what was asked, or are interrupted. */
static void short_transfers(void)
{
    enum { BYTES = 120000 };
    MPI_File file = scratch_file("short");
    for (int round = 0; round < 2 * FORMS; round++) {
        const int piece = round < FORMS ? 300 : BYTES;
        unsigned char *data = dealt_bytes((size_t)piece, BYTES, round), *back = allocate(BYTES);
        view_dealt(file, piece);
        begin_fault(STINGY);
        OK(move(file, round % FORMS, true, data, BYTES));
        OK(move(file, round % FORMS, false, back, BYTES));
        end_fault();
        CHECK(memcmp(back, data, BYTES) == 0);
        check_file(file, "short", (size_t)ranks * BYTES, round);
        free(back);
        free(data);
    }
    OK(MPI_File_close(&file));
}

enum { PIECE = 4 * KIB, BYTES = 64 * PIECE };

/* Messages must flow while some rank is inside a system call on the file. */
static void talk_while_held(MPI_Request *request)
{
    do {
        int is_done;
        OK(MPI_Request_get_status(*request, &is_done, IGNORE));
        CHECK(!is_done || *request == MPI_REQUEST_NULL);
    } while (sum_over(WORLD, faulty_calls) == 0);
    end_fault();
}

static void returns_at_once(void)
{
    MPI_File file = scratch_file("held");
    for (int round = 0; round < 4; round++) {
        const enum form form = round % 2 ? IMMEDIATE : IMMEDIATE_COLLECTIVE;
        const int piece = round < 2 ? PIECE : BYTES;
        unsigned char *data = dealt_bytes((size_t)piece, BYTES, round), *back = allocate(BYTES);
        view_dealt(file, piece);
        for (int is_write = 1; is_write >= 0; is_write--) {
            MPI_Request request;
            begin_fault(HELD);
            OK(start(file, form, is_write, is_write ? data : back, BYTES, &request));
            talk_while_held(&request);
            OK(MPI_Wait(&request, IGNORE));
            check_file(file, "held", (size_t)ranks * BYTES, round);
        }
        CHECK(memcmp(back, data, BYTES) == 0);
        free(back);
        free(data);
    }
    OK(MPI_File_close(&file));
}

static void *write_collectively(void *file)
{
    unsigned char *data = dealt_bytes(PIECE, BYTES, 0);
    OK(move(*(MPI_File *)file, COLLECTIVE, true, data, BYTES));
    free(data);
    return NULL;
}

static void other_threads_go_on(void)
{
    MPI_File file = scratch_file("held");
    pthread_t writer;
    view_dealt(file, PIECE);
    begin_fault(HELD);
    CHECK(pthread_create(&writer, NULL, write_collectively, &file) == 0);
    talk_while_held(&(MPI_Request){MPI_REQUEST_NULL});
    pthread_join(writer, NULL);
    check_file(file, "held", (size_t)ranks * BYTES, 0);
    OK(MPI_File_close(&file));
}

static void check_message(int error, const char *name, int cause)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    printf("%s\n", text);
    CHECK(strstr(text, name) && strstr(text, "rank ") && strstr(text, strerror(cause)));
}

/* One byte, which belongs to the last rank, can be neither written nor read. */
static void bad_block(void)
{
    return_errors();
    for (int round = 0; round < FORMS; round++) {
        MPI_File file = scratch_file("damaged");
        unsigned char *data = dealt_bytes(64, BYTES, round), *back = allocate(BYTES);
        view_dealt(file, 64);
        broken_byte = (off_t)ranks * BYTES / 2 - 1;
        for (int is_write = 1; is_write >= 0; is_write--) {
            begin_fault(BROKEN);
            const int error = move(file, round, is_write, is_write ? data : back, BYTES);
            end_fault();
            CHECK(error || me != ranks - 1);
            CHECK(!error || class_of(error) == MPI_ERR_IO);
            if (error)
                check_message(error, "damaged", EIO);
            if (!error && is_write)
                OK(move(file, INDEPENDENT, false, back, BYTES));
            CHECK(error || memcmp(back, data, BYTES) == 0);
            /* The file is still of use. */
            OK(move(file, round, true, data, BYTES));
            MPI_Barrier(WORLD);
            memset(back, 0, BYTES);
        }
        if (me == 0)
            check_contents("damaged", (size_t)ranks * BYTES, round);
        const int error = MPI_File_close(&file);
        CHECK(file == MPI_FILE_NULL && (me != ranks - 1 || class_of(error) == MPI_ERR_IO));
        free(back);
        free(data);
    }
}

/* The current directory has room for less than a mebibyte. Every rank's data goes past that. */
static void full_disk(void)
{
    enum { MUCH = 2 * MIB };
    unsigned char *data = dealt_bytes(64, MUCH, 0);
    return_errors();
    for (int form = 0; form < FORMS; form++) {
        MPI_File file = scratch_file("checkpoint");
        view_dealt(file, 64);
        const int error = move(file, form, true, data, MUCH);
        FAILS(MPI_ERR_NO_SPACE, error);
        check_message(error, "checkpoint", ENOSPC);
        FAILS(MPI_ERR_NO_SPACE, MPI_File_close(&file));
    }
    MPI_File file = scratch_file("checkpoint");
    FAILS(MPI_ERR_NO_SPACE, MPI_File_preallocate(file, MUCH));
    MPI_File_close(&file);
    free(data);
}

/* A program that checks nothing. */
static void careless(void)
{
    unsigned char *data = allocate(MIB);
    MPI_File file = scratch_file("checkpoint");
    for (int i = 0; i < 5; i++)
        MPI_File_write_ordered(file, data, MIB, MPI_BYTE, IGNORE);
    MPI_File_close(&file);
    free(data);
}

/* A server may say that it is full only when the data is flushed. Some call must pass that on. */
static void full_server(void)
{
    enum { MUCH = 2 * MIB };
    unsigned char *data = dealt_bytes(PIECE, MUCH, 0);
    for (int form = INDEPENDENT; form <= COLLECTIVE; form++) {
        MPI_File file = scratch_file("checkpoint");
        view_dealt(file, PIECE);
        move(file, form, true, data, MUCH);
        FAILS(MPI_ERR_NO_SPACE, MPI_File_close(&file));
    }
    free(data);
}

/* For a mount whose locks some other rank does not see. */
static void no_atomic_mode(void)
{
    MPI_File file = scratch_file("shared");
    FAILS(MPI_ERR_IO, MPI_File_set_atomicity(file, true));
    int is_atomic = true;
    MPI_File_get_atomicity(file, &is_atomic);
    CHECK(!is_atomic);
    MPI_File_close(&file);
}

static void local_locks(void)
{
    begin_fault(LOCAL_LOCKS);
    no_atomic_mode();
    end_fault();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"short_transfers", short_transfers},
                                             {"returns_at_once", returns_at_once},
                                             {"other_threads_go_on", other_threads_go_on},
                                             {"bad_block", bad_block},
                                             {"full_disk", full_disk},
                                             {"careless", careless},
                                             {"full_server", full_server},
                                             {"no_atomic_mode", no_atomic_mode},
                                             {"local_locks", local_locks},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
