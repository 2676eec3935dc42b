/* Benchmarks of MPI-IO. Every write fills an empty file, as a checkpoint does, and every read finds
 * its file in the cache. Plain system calls make what is read and check what was written. */
#include "ompi/tools/weft_bench/bench.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FILE_BYTES = 64 << 20, VALIDATED_BYTES = 300000, CHUNK = 1 << 20 };
enum { FEWEST_STEPS = 5, MOST_STEPS = 1024, PATIENCE = 10 };
enum trait { WRITES = 1, COLLECTIVE = 2, CUBE = 4, PLAIN = 8 };

/* Where a rank's rows lie, in memory or in the file. */
struct layout {
    size_t start, row_stride, plane_stride;
};

/* A rank's part of the file: planes of rows of bytes. */
struct part {
    size_t planes, rows, row_bytes;
    struct layout memory, file;
    size_t memory_bytes, file_bytes;
    MPI_Datatype memory_type, file_type;
    int count; /* of memory_type */
};

struct test_file {
    char name[PATH_MAX];
    int descriptor;
    MPI_File handle;
};

static bool has(const struct trial *trial, enum trait trait)
{
    return trial->benchmark->traits & trait;
}

static void require(bool succeeded, const struct test_file *file)
{
    if (succeeded)
        return;
    fprintf(stderr, "weft_bench: %s: %s; try another --directory\n", file->name,
            errno ? strerror(errno) : "a transfer was cut short");
    end_job();
}

/* Pieces go to the ranks in turn. A plain call has one piece, on rank 0. */
static struct part dealt_part(const struct trial *trial)
{
    const size_t wanted = trial->validating ? VALIDATED_BYTES : FILE_BYTES;
    const size_t piece = has(trial, PLAIN) ? wanted : (size_t)trial->size;
    const size_t stride = has(trial, PLAIN) ? piece : piece * (size_t)trial->ranks;
    const size_t pieces = piece ? (wanted + stride - 1) / stride : 0;
    const size_t own = has(trial, PLAIN) && trial->rank != 0 ? 0 : pieces;
    struct part part = {.planes = 1,
                        .rows = own,
                        .row_bytes = piece,
                        .memory = {.row_stride = piece},
                        .file = {.start = (size_t)trial->rank * piece, .row_stride = stride},
                        .memory_bytes = own * piece,
                        .file_bytes = pieces * stride,
                        .memory_type = MPI_BYTE,
                        .count = (int)(own * piece)};
    MPI_Type_create_hvector((int)pieces, (int)piece, (MPI_Aint)stride, MPI_BYTE, &part.file_type);
    return part;
}

static struct layout subarray(const int sizes[3], const int lengths[3], const int starts[3],
                              MPI_Datatype *type)
{
    MPI_Type_create_subarray(3, sizes, lengths, starts, MPI_ORDER_C, MPI_DOUBLE, type);
    const size_t row = (size_t)sizes[2] * sizeof(double), plane = (size_t)sizes[1] * row;
    const size_t start = (size_t)starts[0] * plane + (size_t)starts[1] * row;
    return (struct layout){start + (size_t)starts[2] * sizeof(double), row, plane};
}

/* A block of a grid of doubles, which has a layer of ghost cells in memory. The rows are cut first,
 * so that even two ranks interleave. */
static struct part cube_part(const struct trial *trial)
{
    static const int timed_sizes[3] = {128, 256, 256}, validated_sizes[3] = {23, 31, 53};
    const int *sizes = trial->validating ? validated_sizes : timed_sizes;
    int cuts[3] = {0}, lengths[3], starts[3], padded[3], rest = trial->rank, count = 1;
    MPI_Dims_create(trial->ranks, 3, cuts);
    for (int d = 2; d >= 0; rest /= cuts[2 - d], d--) {
        const int blocks = cuts[2 - d], block = rest % blocks;
        starts[d] = block * sizes[d] / blocks;
        lengths[d] = (block + 1) * sizes[d] / blocks - starts[d];
        if (lengths[d] == 0) /* a subarray cannot be empty */
            lengths[d] = 1, count = 0;
        padded[d] = lengths[d] + 2;
    }
    struct part part = {.planes = (size_t)count * (size_t)lengths[0],
                        .rows = (size_t)lengths[1],
                        .row_bytes = (size_t)lengths[2] * sizeof(double),
                        .count = count};
    part.memory = subarray(padded, lengths, (const int[]){1, 1, 1}, &part.memory_type);
    MPI_Type_commit(&part.memory_type);
    part.file = subarray(sizes, lengths, starts, &part.file_type);
    part.memory_bytes = (size_t)padded[0] * part.memory.plane_stride;
    part.file_bytes = (size_t)sizes[0] * part.file.plane_stride;
    return part;
}

static size_t row_at(const struct layout *layout, size_t plane, size_t row)
{
    return layout->start + plane * layout->plane_stride + row * layout->row_stride;
}

/* The send buffer holds the rank's part of the pattern, which is also what a read must deliver. */
static void fill_part(struct trial *trial, const struct part *part)
{
    trial_allocate(trial, part->memory_bytes, has(trial, WRITES) ? 0 : part->memory_bytes);
    memset(trial->send, UNTOUCHED, part->memory_bytes);
    for (size_t plane = 0; plane < part->planes; plane++)
        for (size_t row = 0; row < part->rows; row++)
            pattern_fill((char *)trial->send + row_at(&part->memory, plane, row), part->row_bytes,
                         (unsigned)row_at(&part->file, plane, row));
}

/* The ranks take chunks of the file in turn, to make it or to check it. */
static void sweep_file(const struct trial *trial, const struct test_file *file, size_t length)
{
    char *chunk = allocate(CHUNK);
    for (size_t at = (size_t)trial->rank * CHUNK; at < length; at += (size_t)trial->ranks * CHUNK) {
        const size_t bytes = length - at < CHUNK ? length - at : CHUNK;
        errno = 0;
        if (!has(trial, WRITES)) {
            pattern_fill(chunk, bytes, (unsigned)at);
            require(pwrite(file->descriptor, chunk, bytes, (off_t)at) == (ssize_t)bytes, file);
        } else if (pread(file->descriptor, chunk, bytes, (off_t)at) == (ssize_t)bytes) {
            pattern_verify(trial, chunk, bytes, (unsigned)at);
        } else {
            trial_fail(trial, "the file ends in the chunk", at);
        }
    }
    free(chunk);
}

/* On NFS, this is how a rank's writes reach the others, and how it learns of theirs. */
static void reopen(struct test_file *file)
{
    require(file->descriptor < 0 || close(file->descriptor) == 0, file);
    MPI_Barrier(MPI_COMM_WORLD);
    require((file->descriptor = open(file->name, O_RDWR | O_CLOEXEC)) >= 0, file);
}

static void open_file(const struct trial *trial, struct part *part, struct test_file *file)
{
    snprintf(file->name, sizeof file->name, "%s/weft_bench.XXXXXX", trial->method->directory);
    file->descriptor = trial->rank == 0 ? mkstemp(file->name) : -1;
    require(trial->rank != 0 || file->descriptor >= 0, file);
    MPI_Bcast(file->name, sizeof file->name, MPI_CHAR, 0, MPI_COMM_WORLD);
    reopen(file);
    if (!has(trial, WRITES)) {
        sweep_file(trial, file, part->file_bytes);
        reopen(file);
    }
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, file->name,
                  has(trial, WRITES) ? MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL,
                  &file->handle);
    MPI_Type_commit(&part->file_type);
    if (has(trial, CUBE))
        MPI_File_set_view(file->handle, 0, MPI_DOUBLE, part->file_type, "native", MPI_INFO_NULL);
    else if (part->rows && !has(trial, PLAIN))
        MPI_File_set_view(file->handle, (MPI_Offset)part->file.start, MPI_BYTE, part->file_type,
                          "native", MPI_INFO_NULL);
}

static void transfer(const struct trial *trial, const struct part *part,
                     const struct test_file *file)
{
    errno = 0;
    if (has(trial, PLAIN) && has(trial, WRITES))
        require(!part->count ||
                    pwrite(file->descriptor, trial->send, part->memory_bytes, 0) == part->count,
                file);
    else if (has(trial, PLAIN))
        require(pread(file->descriptor, trial->receive, part->memory_bytes, 0) == part->count,
                file);
    else if (has(trial, WRITES))
        (has(trial, COLLECTIVE) ? MPI_File_write_at_all : MPI_File_write_at)(
            file->handle, 0, trial->send, part->count, part->memory_type, MPI_STATUS_IGNORE);
    else
        MPI_File_read_at_all(file->handle, 0, trial->receive, part->count, part->memory_type,
                             MPI_STATUS_IGNORE);
}

/* From when the ranks start until the last has finished. */
static double time_step(const struct trial *trial, const struct part *part,
                        const struct test_file *file)
{
    if (has(trial, WRITES))
        MPI_File_set_size(file->handle, 0);
    memset(trial->receive, UNTOUCHED, trial->receive_bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = now();
    transfer(trial, part, file);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = now() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static bool is_enough(const struct method *method, int steps, double seconds)
{
    if (method->iterations || method->validate)
        return steps >= method->iterations;
    return seconds >= method->seconds * (steps < FEWEST_STEPS ? PATIENCE : 1);
}

static int by_value(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static void verify_and_remove(const struct trial *trial, const struct part *part,
                              struct test_file *file)
{
    MPI_File_close(&file->handle);
    reopen(file);
    if (has(trial, WRITES))
        sweep_file(trial, file, part->file_bytes);
    const unsigned char *found = trial->receive, *expected = trial->send;
    for (size_t i = 0; i < trial->receive_bytes; i++)
        if (found[i] != expected[i])
            trial_fail(trial, "wrong byte", i);
    close(file->descriptor);
    MPI_Barrier(MPI_COMM_WORLD);
    require(trial->rank != 0 || unlink(file->name) == 0, file);
}

/* The median step, in milliseconds. */
static double file_measure(struct trial *trial)
{
    struct part part = has(trial, CUBE) ? cube_part(trial) : dealt_part(trial);
    struct test_file file;
    if (has(trial, CUBE))
        trial->derived[0] = part.memory_type;
    fill_part(trial, &part);
    open_file(trial, &part, &file);
    double times[MOST_STEPS], total = 0;
    int steps = 0;
    do
        total += times[steps++] = time_step(trial, &part, &file);
    while (steps < MOST_STEPS && !is_enough(trial->method, steps, total));
    verify_and_remove(trial, &part, &file);
    MPI_Type_free(&part.file_type);
    qsort(times, (size_t)steps, sizeof *times, by_value);
    return times[(steps - 1) / 2] * 1e3;
}

#define FILES(name_, element_, traits_)                                                            \
    {                                                                                              \
        .name = name_, .group = "io", .unit = MILLISECONDS, .element = element_, .sizes = "64,4k", \
        .traits = traits_, .measure = file_measure                                                 \
    }

const struct benchmark file_benchmarks[] = {
    FILES("write_all", 1, WRITES | COLLECTIVE),
    FILES("read_all", 1, COLLECTIVE),
    FILES("write_cube", 0, WRITES | COLLECTIVE | CUBE),
    FILES("read_cube", 0, COLLECTIVE | CUBE),
    FILES("write_strided", 1, WRITES),
    FILES("pwrite", 0, WRITES | PLAIN),
    FILES("pread", 0, PLAIN),
    {0},
};
