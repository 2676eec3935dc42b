/* Benchmarks of a job as a whole: an application kernel, start-up and spawn times, and memory. */
#include "ompi/tools/weft_bench/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIMENSIONS = 3, FACES = 2 * DIMENSIONS, MEMORY_ROUNDS = 32 };

double init_seconds;
const char *program_path;

static size_t face_length(const struct trial *trial)
{
    return (size_t)trial->size / sizeof(double);
}

/* The ranks form a periodic grid. The receive buffer holds the ghost faces, then the global sum. */
static void halo_set_up(struct trial *trial)
{
    const size_t bytes = FACES * (size_t)trial->size;
    trial_allocate(trial, bytes, bytes + sizeof(double));
    trial->integers = allocate(FACES * sizeof(int));
    int extents[DIMENSIONS] = {0}, stride = 1;
    MPI_Dims_create(trial->ranks, DIMENSIONS, extents);
    for (int face = 0; face < FACES; face++) {
        const int extent = extents[face / 2], at = trial->rank / stride % extent;
        const int next = (at + (face % 2 ? 1 : extent - 1)) % extent;
        trial->integers[face] = trial->rank + (next - at) * stride;
        if (face % 2)
            stride *= extent;
    }
}

static double halo_value(const struct trial *trial, int rank, size_t index)
{
    return rank + pattern_at(pattern_seed(trial, 0, 0), index);
}

static void halo_fill(struct trial *trial)
{
    double *faces = trial->send;
    for (size_t i = 0; i < FACES * face_length(trial); i++)
        faces[i] = halo_value(trial, trial->rank, i);
}

/* A step of diffusion: every value sent was just written, and every value received is read. */
static void halo_step(struct trial *trial)
{
    const size_t length = face_length(trial);
    double *faces = trial->send, *ghosts = trial->receive;
    MPI_Request requests[2 * FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(ghosts + (size_t)face * length, (int)length, MPI_DOUBLE, trial->integers[face],
                  face ^ 1, MPI_COMM_WORLD, &requests[face]);
    for (int face = 0; face < FACES; face++)
        MPI_Isend(faces + (size_t)face * length, (int)length, MPI_DOUBLE, trial->integers[face],
                  face, MPI_COMM_WORLD, &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);

    double sum = 0;
    for (size_t i = 0; i < FACES * length; i++) {
        faces[i] = (faces[i] + ghosts[i]) / 2;
        sum += faces[i];
    }
    MPI_Allreduce(&sum, ghosts + FACES * length, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void halo_verify(const struct trial *trial)
{
    const size_t length = face_length(trial);
    const double *ghosts = trial->receive;
    double conserved = 0;
    for (size_t face = 0; face < FACES; face++)
        for (size_t i = 0; i < length; i++) {
            const size_t at = face * length + i;
            if (ghosts[at] != halo_value(trial, trial->integers[face], (face ^ 1) * length + i))
                trial_fail(trial, "wrong ghost value", at);
            conserved += trial->ranks * (halo_value(trial, 0, at) + (trial->ranks - 1) / 2.0);
        }
    if (ghosts[FACES * length] != conserved)
        trial_fail(trial, "wrong global sum", 0);
}

static double init_measure(struct trial *trial)
{
    (void)trial;
    return init_seconds * 1e6;
}

bool serve_as_child(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        return false;
    MPI_Comm_disconnect(&parent);
    return true;
}

/* Only one, since the first is the dearest and most programs make no other. */
static double spawn_measure(struct trial *trial)
{
    (void)trial;
    MPI_Comm children;
    const double start = MPI_Wtime();
    MPI_Comm_spawn(program_path, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    const double seconds = MPI_Wtime() - start;
    MPI_Comm_disconnect(&children);
    return seconds * 1e6;
}

/* The traits of a memory benchmark say whether a rank talks to all others, or to the next. */
static int distances(const struct trial *trial)
{
    return trial->benchmark->traits ? trial->ranks - 1 : 1;
}

static void exchange_set_up(struct trial *trial)
{
    trial_allocate(trial, (size_t)trial->size, (size_t)trial->size * (size_t)distances(trial));
}

static void exchange_step(struct trial *trial)
{
    char *block = trial->receive;
    for (int d = 1; d <= distances(trial); d++, block += trial->size)
        MPI_Sendrecv(trial->send, trial->size, MPI_BYTE, rank_at(trial, d), 0, block, trial->size,
                     MPI_BYTE, rank_at(trial, -d), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void exchange_verify(const struct trial *trial)
{
    const char *block = trial->receive;
    for (int d = 1; d <= distances(trial); d++, block += trial->size)
        pattern_verify(trial, block, (size_t)trial->size,
                       pattern_seed(trial, rank_at(trial, -d), 0));
}

/* Resident memory, with each shared page divided among its users. */
static double proportional_kib(const struct trial *trial)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        trial_fail(trial, "cannot read /proc/self/smaps_rollup", 0);
    char line[256];
    double kib = 0;
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, "Pss:", strlen("Pss:")))
            kib = strtod(line + strlen("Pss:"), NULL);
    fclose(file);
    return kib;
}

static double memory_measure(struct trial *trial)
{
    for (int i = 0; i < MEMORY_ROUNDS; i++)
        trial_check_once(trial);
    MPI_Barrier(MPI_COMM_WORLD);
    double kib = proportional_kib(trial);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return kib / trial->ranks;
}

#define MEMORY(name_, to_all)                                                                   \
    {                                                                                           \
        .name = name_, .group = "other", .unit = KIBIBYTES, .element = 1, .sizes = "1k",        \
        .traits = to_all, .set_up = exchange_set_up, .fill = trial_fill, .step = exchange_step, \
        .verify = exchange_verify, .measure = memory_measure                                    \
    }

const struct benchmark job_benchmarks[] = {
    {.name = "halo",
     .group = "other",
     .element = sizeof(double),
     .sizes = "1k,32k,256k",
     .set_up = halo_set_up,
     .fill = halo_fill,
     .step = halo_step,
     .verify = halo_verify},
    {.name = "init", .group = "other", .measure = init_measure},
    MEMORY("memory_ring", false),
    MEMORY("memory_alltoall", true),
    {.name = "spawn", .group = "dynamic", .measure = spawn_measure},
    {0},
};
