/* Patterns with derived datatypes. Each rank sends to the next, and receives from the one before.
 */
#include "ompi/tools/weft_bench/bench.h"

enum { PARTICLES = 16000, MOVERS = 2000, EDGE = 64, AXES = 3 };

struct particle {
    double position[3], force[3], velocity[3];
    int id, cell;
};

static void pass_on(const struct trial *trial, MPI_Datatype sent, int count, MPI_Datatype received)
{
    MPI_Sendrecv(trial->send, 1, sent, rank_at(trial, 1), 0, trial->receive, count, received,
                 rank_at(trial, -1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Of a particle, the position, the velocity and the id travel. */
static void particles_set_up(struct trial *trial)
{
    trial_allocate(trial, PARTICLES * sizeof(struct particle), MOVERS * sizeof(struct particle));
    trial->integers = allocate(2 * sizeof(int[MOVERS]));
    for (int i = 0; i < MOVERS; i++) {
        trial->integers[i] = i * (PARTICLES / MOVERS) + pattern_at(0, (size_t)i) % 7;
        trial->integers[MOVERS + i] = 1;
    }
    const MPI_Aint offsets[] = {offsetof(struct particle, position),
                                offsetof(struct particle, velocity), offsetof(struct particle, id)};
    MPI_Datatype fields;
    MPI_Type_create_struct(3, (int[]){3, 3, 1}, offsets,
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct particle), &trial->derived[0]);
    MPI_Type_commit(&trial->derived[0]);
    MPI_Type_free(&fields);
}

/* Others leave in each step, so their type is made anew. */
static void particles_step(struct trial *trial)
{
    MPI_Datatype movers;
    MPI_Type_indexed(MOVERS, trial->integers + MOVERS, trial->integers, trial->derived[0], &movers);
    MPI_Type_commit(&movers);
    pass_on(trial, movers, MOVERS, trial->derived[0]);
    MPI_Type_free(&movers);
}

static void particles_verify(const struct trial *trial)
{
    const struct particle *arrived = trial->receive;
    for (int i = 0; i < MOVERS; i++, arrived++) {
        const unsigned seed = pattern_seed(trial, rank_at(trial, -1), 0) +
                              (unsigned)trial->integers[i] * (unsigned)sizeof *arrived;
        pattern_verify(trial, arrived->position, sizeof arrived->position, seed);
        untouched_verify(trial, arrived->force, sizeof arrived->force);
        pattern_verify(trial, arrived->velocity, sizeof arrived->velocity + sizeof arrived->id,
                       seed + (unsigned)offsetof(struct particle, velocity));
        untouched_verify(trial, &arrived->cell, sizeof arrived->cell);
    }
}

static void faces_set_up(struct trial *trial)
{
    trial_allocate(trial, sizeof(double[EDGE][EDGE][EDGE]), sizeof(double[EDGE][EDGE][EDGE]));
    for (int axis = 0; axis < AXES; axis++) {
        int face[AXES] = {EDGE, EDGE, EDGE};
        face[axis] = 1;
        MPI_Type_create_subarray(AXES, (int[]){EDGE, EDGE, EDGE}, face, (int[AXES]){0}, MPI_ORDER_C,
                                 MPI_DOUBLE, &trial->derived[axis]);
        MPI_Type_commit(&trial->derived[axis]);
    }
}

static void faces_step(struct trial *trial)
{
    for (int axis = 0; axis < AXES; axis++)
        pass_on(trial, trial->derived[axis], 1, trial->derived[axis]);
}

static void faces_verify(const struct trial *trial)
{
    const unsigned seed = pattern_seed(trial, rank_at(trial, -1), 0);
    const double *cells = trial->receive;
    for (unsigned i = 0; i < EDGE * EDGE * EDGE; i++) {
        if (i % EDGE == 0 || i / EDGE % EDGE == 0 || i / EDGE / EDGE == 0)
            pattern_verify(trial, &cells[i], sizeof *cells, seed + i * (unsigned)sizeof *cells);
        else
            untouched_verify(trial, &cells[i], sizeof *cells);
    }
}

#define PATTERN(name_)                                                                     \
    {                                                                                      \
        .name = #name_, .group = "patterns", .set_up = name_##_set_up, .fill = trial_fill, \
        .step = name_##_step, .verify = name_##_verify                                     \
    }

const struct benchmark datatype_benchmarks[] = {PATTERN(particles), PATTERN(faces), {0}};
