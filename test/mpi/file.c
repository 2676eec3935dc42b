/* The inner paths of MPI-IO, and those that a system takes when it refuses something. The program
 * replaces functions of the C library, to count their calls and to make them fail. */
#include "test/io/files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define REPLACES __attribute__((visibility("default")))

static atomic_int writes, reads, syncs, refusals;
static atomic_bool refuses_mappings, refuses_threads, refuses_room, refuses_locks, cuts_file;
static bool is_lustre;

static int refuse(int error)
{
    refusals++;
    errno = error;
    return -1;
}

REPLACES ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    writes++;
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

REPLACES ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    reads++;
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

REPLACES void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    struct stat about;
    const bool has_name = fstat(fd, &about) == 0 && about.st_nlink > 0;
    if (has_name && refuses_mappings)
        return refuse(ENODEV), MAP_FAILED;
    if (has_name && atomic_exchange(&cuts_file, false))
        CHECK(ftruncate(fd, 0) == 0);
    return mmap64(addr, len, prot, flags, fd, offset);
}

REPLACES int fdatasync(int fildes)
{
    syncs++;
    return (int)syscall(SYS_fdatasync, fildes);
}

REPLACES int fallocate(int fd, int mode, off_t offset, off_t len)
{
    return refuses_room ? refuse(EOPNOTSUPP) : (int)syscall(SYS_fallocate, fd, mode, offset, len);
}

REPLACES int fcntl(int fd, int cmd, ...)
{
    va_list arguments;
    va_start(arguments, cmd);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (cmd == F_OFD_SETLKW && refuses_locks)
        return refuse(ENOSYS);
    return (int)syscall(SYS_fcntl, fd, cmd, argument);
}

REPLACES int fstatfs(int fildes, struct statfs *buf)
{
    const int result = (int)syscall(SYS_fstatfs, fildes, buf);
    if (is_lustre)
        buf->f_type = 0x0bd00bd0;
    return result;
}

REPLACES int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                            void *(*start_routine)(void *), void *arg)
{
    __typeof__(pthread_create) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    refusals += refuses_threads;
    return refuses_threads ? EAGAIN : real(newthread, attr, start_routine, arg);
}

static void set_hint(MPI_File file, const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

static bool has_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL] = "";
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    MPI_Info_free(&info);
    return !strcmp(value, expected);
}

typedef int write_function(MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Status *);
typedef int read_function(MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Status *);

/* Both give the number of system calls of all ranks. */
static int write_dealt(MPI_File file, write_function *function, int piece, int bytes, int round)
{
    unsigned char *data = dealt_bytes((size_t)piece, (size_t)bytes, round);
    view_dealt(file, piece);
    writes = 0;
    OK(function(file, 0, data, bytes, MPI_BYTE, IGNORE));
    free(data);
    return sum_over(WORLD, writes);
}

static int read_dealt(MPI_File file, read_function *function, int piece, int bytes, int round)
{
    unsigned char *expected = dealt_bytes((size_t)piece, (size_t)bytes, round);
    unsigned char *data = allocate((size_t)bytes);
    view_dealt(file, piece);
    reads = 0;
    OK(function(file, 0, data, bytes, MPI_BYTE, IGNORE));
    CHECK(!memcmp(data, expected, (size_t)bytes));
    free(data);
    free(expected);
    return sum_over(WORLD, reads);
}

static int write_and_wait(MPI_File file, MPI_Offset offset, const void *data, int count,
                          MPI_Datatype type, MPI_Status *status)
{
    MPI_Request request;
    OK(MPI_File_iwrite_at_all(file, offset, data, count, type, &request));
    return MPI_Wait(&request, status);
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static bool has_component(void)
{
    char line[1024];
    bool is_found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        is_found |= strstr(line, "mca_io_") != NULL;
    fclose(maps);
    return is_found;
}

static void free_until_used(void)
{
    const int threads = count_threads();
    MPI_Request request;
    CHECK(!has_component());
    MPI_File file = scratch_file("first");
    write_dealt(file, MPI_File_write_at_all, 64, 64 * KIB, 0);
    CHECK(has_component() && count_threads() == threads);
    OK(MPI_File_iwrite(file, "x", 1, MPI_BYTE, &request));
    OK(MPI_Wait(&request, IGNORE));
    CHECK(count_threads() == threads + 1);
    OK(MPI_File_close(&file));
}

static void few_calls(void)
{
    MPI_File file = scratch_file("few");
    set_hint(file, "cb_buffer_size", "262144");
    CHECK(write_dealt(file, MPI_File_write_at_all, 64, MIB, 0) == 4 * ranks);
    check_file(file, "few", (size_t)ranks * MIB, 0);
    CHECK(read_dealt(file, MPI_File_read_at_all, 64, MIB, 0) == 4 * ranks);
    CHECK(read_dealt(file, MPI_File_read_at, 64, MIB, 0) <= 16 * ranks * ranks);
    CHECK(write_dealt(file, MPI_File_write_at_all, MIB, MIB, 1) == ranks);
    check_file(file, "few", (size_t)ranks * MIB, 1);
    OK(MPI_File_close(&file));
}

static int count_syncs(MPI_File file)
{
    syncs = 0;
    synchronize(file);
    return sum_over(WORLD, syncs);
}

static void syncs_changes(void)
{
    MPI_File file = scratch_file("synced");
    CHECK(count_syncs(file) == 1);
    CHECK(count_syncs(file) == 0);
    write_dealt(file, MPI_File_write_at, 8, KIB, 0);
    CHECK(count_syncs(file) == ranks);
    write_dealt(file, MPI_File_write_at_all, 8, KIB, 0);
    CHECK(count_syncs(file) == 1);
    OK(MPI_File_set_size(file, 1));
    CHECK(count_syncs(file) == 1);
    OK(MPI_File_preallocate(file, KIB));
    CHECK(count_syncs(file) == 1);
    OK(MPI_File_close(&file));
}

/* These four need a file system whose pages Weft maps. */

static void maps_short_pieces(void)
{
    MPI_File file = scratch_file("mapped");
    CHECK(write_dealt(file, MPI_File_write_at, 8, MIB, 0) == ranks);
    check_file(file, "mapped", (size_t)ranks * MIB, 0);
    refuses_mappings = true;
    refusals = 0;
    for (int round = 1; round <= 2; round++) {
        CHECK(write_dealt(file, MPI_File_write_at, KIB, MIB, round) >= KIB * ranks);
        check_file(file, "mapped", (size_t)ranks * MIB, round);
    }
    CHECK(refusals == 2);
    refuses_mappings = false;
    OK(MPI_File_close(&file));
}

static volatile sig_atomic_t bus_signals;

static void count_signal(int number)
{
    bus_signals += number == SIGBUS;
}

static void cut_while_mapped(void)
{
    if (me != 0)
        return;
    MPI_File file =
        open_file(MPI_COMM_SELF, "cut", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    view_pieces(file, 0, 8, 16);
    signal(SIGBUS, count_signal);
    /* The thread for files has its signals blocked. */
    for (int round = 0; round < 4; round++) {
        unsigned char *data = pieces_from(0, 8, 16, 4 * (size_t)KIB, round), back[4 * KIB];
        cuts_file = true;
        OK((round % 2 ? write_and_wait : MPI_File_write_at)(file, 0, data, sizeof back, MPI_BYTE,
                                                            IGNORE));
        OK(MPI_File_read_at(file, 0, back, sizeof back, MPI_BYTE, IGNORE));
        CHECK(!cuts_file && !memcmp(data, back, sizeof back));
        free(data);
    }
    CHECK(signal(SIGBUS, SIG_DFL) == count_signal && bus_signals == 0);
    OK(MPI_File_close(&file));
}

static void *locked_page;

static void signal_and_unlock(int number)
{
    (void)number;
    raise(SIGBUS);
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is a plain system call */
    mprotect(locked_page, KIB, PROT_READ);
}

/* The write stumbles over its own data, which lets the program get a signal in the middle of it. */
static void signal_while_mapped(void)
{
    MPI_File file = scratch_file("signalled");
    const size_t page = (size_t)getpagesize();
    locked_page = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(locked_page, page, PROT_NONE) == 0);
    view_pieces(file, 0, 8, 16);
    signal(SIGBUS, count_signal);
    signal(SIGSEGV, signal_and_unlock);
    OK(MPI_File_write_at(file, 0, locked_page, 2 * (int)page, MPI_BYTE, IGNORE));
    signal(SIGSEGV, SIG_DFL);
    CHECK(signal(SIGBUS, SIG_DFL) == count_signal && bus_signals == 1);
    munmap(locked_page, 2 * page);
    OK(MPI_File_close(&file));
}

/* The disk has less than 1 MiB. */
static void full_while_mapped(void)
{
    MPI_File file = scratch_file("full");
    unsigned char *data = dealt_bytes(8, MIB, 0);
    view_dealt(file, 8);
    CHECK(class_of(MPI_File_write_at(file, 0, data, MIB, MPI_BYTE, IGNORE)) == MPI_ERR_NO_SPACE);
    CHECK(class_of(MPI_File_close(&file)) == MPI_ERR_NO_SPACE);
    free(data);
}

static void on_a_network(void)
{
    is_lustre = true;
    MPI_File file = scratch_file("far");
    CHECK(has_hint(file, "cb_buffer_size", "4194304"));
    CHECK(write_dealt(file, MPI_File_write_at_all, 100, 100, 0) == 1);
    check_file(file, "far", (size_t)ranks * 100, 0);
    CHECK(write_dealt(file, MPI_File_write_at, 4 * KIB, 256 * KIB, 1) == 64 * ranks);
    check_file(file, "far", (size_t)ranks * 256 * KIB, 1);
    CHECK(read_dealt(file, MPI_File_read_at, 4 * KIB, 256 * KIB, 1) == ranks);
    OK(MPI_File_close(&file));
    is_lustre = false;
}

static void without_a_thread(void)
{
    MPI_File file = scratch_file("unthreaded");
    refuses_threads = true;
    refusals = 0;
    write_dealt(file, write_and_wait, 64, MIB, 0);
    check_file(file, "unthreaded", (size_t)ranks * MIB, 0);
    write_dealt(file, write_and_wait, MIB, MIB, 1);
    check_file(file, "unthreaded", (size_t)ranks * MIB, 1);
    CHECK(refusals > 0);
    refuses_threads = false;
    OK(MPI_File_close(&file));
}

static void without_room_or_locks(void)
{
    enum { SIZE = 2 * MIB + 5 };
    MPI_File file = scratch_file("plain");
    struct stat about;
    int is_atomic;
    write_dealt(file, MPI_File_write_at, 100, 100, 0);
    refuses_room = true;
    OK(MPI_File_preallocate(file, SIZE));
    CHECK(stat("plain", &about) == 0 && about.st_size == SIZE);
    read_dealt(file, MPI_File_read_at, 100, 100, 0);
    refuses_locks = me == ranks - 1;
    CHECK(class_of(MPI_File_set_atomicity(file, true)) == MPI_ERR_IO);
    OK(MPI_File_get_atomicity(file, &is_atomic));
    CHECK(!is_atomic);
    refuses_room = refuses_locks = false;
    OK(MPI_File_close(&file));
}

/* With cb_nodes=1 and cb_buffer_size=5000 in io_base_hints. */
static void hints(void)
{
    MPI_File file = scratch_file("hinted");
    CHECK(has_hint(file, "cb_nodes", "1") && has_hint(file, "filename", "hinted"));
    set_hint(file, "striping_unit", "4096");
    CHECK(has_hint(file, "cb_buffer_size", "8192"));
    CHECK(write_dealt(file, MPI_File_write_at_all, 64, 64 * KIB, 0) == 8 * ranks);
    CHECK(writes == (me == 0 ? 8 * ranks : 0));
    set_hint(file, "cb_buffer_size", "-3");
    set_hint(file, "cb_nodes", me == 0 ? "2" : "1");
    set_hint(file, "striping_unit", "65536");
    CHECK(has_hint(file, "cb_buffer_size", "65536") && has_hint(file, "cb_nodes", "2"));
    CHECK(write_dealt(file, MPI_File_write_at_all, 64, 64 * KIB, 1) == ranks);
    check_file(file, "hinted", (size_t)ranks * 64 * KIB, 1);
    set_hint(file, "collective_buffering", "false");
    CHECK(has_hint(file, "romio_cb_read", "disable"));
    set_hint(file, "romio_cb_write", "enable");
    CHECK(write_dealt(file, MPI_File_write_at_all, 8, 8, 2) == 1);
    OK(MPI_File_close(&file));
}

/* An aggregator would put the other ranks' data into its own file. */
static void files_that_differ(void)
{
    char name[32];
    snprintf(name, sizeof name, "own%d", me);
    CHECK(close(creat(name, 0600)) == 0);
    MPI_File file = open_file(WORLD, name, MPI_MODE_RDWR);
    write_dealt(file, MPI_File_write_at_all, 64, 64 * KIB, 0);
    read_dealt(file, MPI_File_read_at, 64, 64 * KIB, 0);
    OK(MPI_File_close(&file));
    OK(MPI_File_delete(name, MPI_INFO_NULL));
}

/* The slots of a closed file serve the next, but never two at once, nor other ranks. */
static void spare_slots(void)
{
    enum { BYTES = 2 * MIB };
    for (int round = 0; round < 4; round++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, round < 2 ? me / 2 : me % 2, me, &comm);
        int rank, size;
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        MPI_File files[2];
        MPI_Request requests[2];
        unsigned char *data[2];
        char names[2][32];
        for (int i = 0; i < 2; i++) {
            snprintf(names[i], sizeof names[i], "%d.%d.%d", round, i, round < 2 ? me / 2 : me % 2);
            files[i] = open_file(comm, names[i],
                                 MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
            view_pieces(files[i], (MPI_Offset)rank * 64, 64, (MPI_Aint)size * 64);
            data[i] = pieces_from((size_t)rank * 64, 64, (size_t)size * 64, BYTES, i);
        }
        for (int i = 0; i < 2; i++)
            OK(MPI_File_iwrite_all(files[i], data[i], BYTES, MPI_BYTE, &requests[i]));
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; i < 2; i++) {
            check_contents(names[i], (size_t)size * BYTES, i);
            OK(MPI_File_close(&files[i]));
            free(data[i]);
        }
        MPI_Comm_free(&comm);
    }
}

static void one_rank_is_wrong(void)
{
    MPI_File file = scratch_file("wrong");
    MPI_Request request;
    MPI_Offset pointer;
    const int expected = me == 1 ? MPI_ERR_COUNT : MPI_SUCCESS, count = me == 1 ? -1 : 1;
    set_hint(file, "romio_cb_write", "enable");
    CHECK(class_of(MPI_File_write_at_all(file, me, "x", count, MPI_BYTE, IGNORE)) == expected);
    CHECK(class_of(MPI_File_iwrite_at_all(file, me, "x", count, MPI_BYTE, &request)) == expected);
    OK(MPI_Wait(&request, IGNORE));
    CHECK(class_of(MPI_File_write_ordered(file, "x", count, MPI_BYTE, IGNORE)) == expected);
    CHECK(MPI_File_set_view(file, me == 1 ? -5 : 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_get_position_shared(file, &pointer));
    CHECK(pointer == ranks - 1);
    OK(MPI_File_close(&file));
}

static void sequential(void)
{
    MPI_File file = open_file(WORLD, "log",
                              MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL |
                                  MPI_MODE_DELETE_ON_CLOSE);
    MPI_Offset disp;
    OK(MPI_File_write_shared(file, "abc", 3, MPI_BYTE, IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                         MPI_INFO_NULL));
    OK(MPI_File_get_byte_offset(file, 1, &disp));
    CHECK(disp == 3 * ranks + 4);
    OK(MPI_File_close(&file));
}

/* The test looks at the file after MPI_Finalize. */
static void never_closed(void)
{
    static const char letters[] = "abcdefgh";
    MPI_Request request;
    MPI_File file = open_file(WORLD, "open", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_iwrite_at(file, me, letters + me, 1, MPI_CHAR, &request));
    OK(MPI_Request_free(&request));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"free_until_used", free_until_used},
                                             {"few_calls", few_calls},
                                             {"maps_short_pieces", maps_short_pieces},
                                             {"cut_while_mapped", cut_while_mapped},
                                             {"signal_while_mapped", signal_while_mapped},
                                             {"syncs_changes", syncs_changes},
                                             {"full_while_mapped", full_while_mapped},
                                             {"on_a_network", on_a_network},
                                             {"without_a_thread", without_a_thread},
                                             {"without_room_or_locks", without_room_or_locks},
                                             {"hints", hints},
                                             {"files_that_differ", files_that_differ},
                                             {"spare_slots", spare_slots},
                                             {"one_rank_is_wrong", one_rank_is_wrong},
                                             {"sequential", sequential},
                                             {"never_closed", never_closed},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
