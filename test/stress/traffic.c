/* usage: traffic SEED ROUNDS THREADS LONGEST
 * Random messages, collectives and windows on random communicators, with every byte and every order
 * checked. test/stress/run adds random settings. */
#include "test/stress/traffic.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS_MAX = 8, COMMS = 4 };

/* `identity` is the same on the members of a communicator, and differs between the halves of a
 * split, so that they play differently. */
struct stage {
    MPI_Comm comm;
    uint64_t identity;
};

struct player {
    pthread_t thread;
    int number;
    struct stage stages[COMMS]; /* the first spans the job, and stays */
    uint64_t checked_bytes;
};

static uint64_t seed;
static long rounds;
static size_t longest;
static int world_rank;
static _Thread_local long this_round;
static _Thread_local int this_player;
_Thread_local bool expects_truncation;

void give_up(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "seed %" PRIu64 ", rank %d, thread %d, round %ld: %s\n", seed, world_rank,
            this_player, this_round, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void on_error(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    char text[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(*error, &class);
    if (class == MPI_ERR_TRUNCATE && expects_truncation)
        return;
    MPI_Error_string(*error, text, &length);
    give_up("%s", text);
}

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory)
        give_up("out of memory");
    return memset(memory, UNTOUCHED, bytes);
}

size_t any_length(struct dice *dice, size_t limit)
{
    const size_t power = (size_t)1 << below(dice, 65 - (size_t)__builtin_clzll(limit | 1));
    const size_t length =
        below(dice, 3) ? (size_t)below(dice, power) : power - 1 + (size_t)below(dice, 3);
    return length <= limit ? length : (size_t)below(dice, limit + 1);
}

void maybe_stay_away(struct round *round)
{
    if (below(&round->whim, 8) == 0)
        usleep((useconds_t)any_length(&round->whim, 1000));
}

/* Every rank of the job calls it, so that all stay in step. */
static struct stage derive(const struct stage *parent, struct dice *script)
{
    const uint64_t key = roll(script);
    const uint64_t own = scramble(key + (uint64_t)world_rank);
    struct stage child = {.identity = scramble(parent->identity + key)};
    MPI_Request request;
    switch (below(script, 4)) {
    case 0:
        MPI_Comm_dup(parent->comm, &child.comm);
        break;
    case 1:
        MPI_Comm_idup(parent->comm, &child.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case 2:
        MPI_Comm_split(parent->comm, 0, (int)(own % 8), &child.comm);
        break;
    default:
        MPI_Comm_split(parent->comm, own % 3 == 0, (int)(own >> 8 & 7), &child.comm);
        child.identity += own % 3 == 0;
    }
    return child;
}

static void play_round(struct player *player, struct dice *script)
{
    const struct stage *stage = &player->stages[below(script, COMMS)];
    const uint64_t key = roll(script);
    struct round round = {.comm = stage->comm,
                          .plan = {scramble(key + stage->identity)},
                          .whim = {scramble(~key + (uint64_t)world_rank)},
                          .longest = longest,
                          .checked_bytes = &player->checked_bytes};
    MPI_Comm_rank(round.comm, &round.rank);
    MPI_Comm_size(round.comm, &round.size);
    REQUIRE(round.size <= RANKS_MAX);

    const int choice = below(script, 20);
    if (choice < 8) {
        play_messages(&round);
    } else if (choice < 15) {
        play_collective(&round, NULL);
    } else if (choice < 17) {
        play_collective(&round, play_messages);
    } else if (choice < 18) {
        play_window(&round);
    } else {
        const struct stage child = derive(stage, script);
        struct stage *replaced = &player->stages[1 + below(script, COMMS - 1)];
        MPI_Comm_free(&replaced->comm);
        *replaced = child;
    }
}

static void *play(void *argument)
{
    struct player *player = argument;
    struct dice script = {scramble(seed * THREADS_MAX + (uint64_t)player->number)};
    this_player = player->number;
    for (int i = 1; i < COMMS; i++)
        player->stages[i] = derive(&player->stages[0], &script);
    for (this_round = 0; this_round < rounds; this_round++)
        play_round(player, &script);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&player->stages[i].comm);
    return NULL;
}

int main(int argc, char **argv)
{
    const long threads = argc == 5 ? strtol(argv[3], NULL, 10) : 0;
    if (threads < 1 || threads > THREADS_MAX) {
        fprintf(stderr, "usage: traffic SEED ROUNDS THREADS LONGEST\n");
        return 2;
    }
    seed = strtoull(argv[1], NULL, 10);
    rounds = strtol(argv[2], NULL, 10);
    longest = strtoull(argv[4], NULL, 10);

    const int level = threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    REQUIRE(provided >= level);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    collectives_prepare();

    static struct player players[THREADS_MAX];
    for (int i = 0; i < threads; i++) {
        players[i].number = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &players[i].stages[0].comm);
    }
    for (int i = 1; i < threads; i++)
        REQUIRE(pthread_create(&players[i].thread, NULL, play, &players[i]) == 0);
    play(&players[0]);
    uint64_t own = players[0].checked_bytes, all = 0;
    for (int i = 1; i < threads; i++) {
        pthread_join(players[i].thread, NULL);
        own += players[i].checked_bytes;
    }

    MPI_Reduce(&own, &all, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    /* Standard output is a terminal, where a signal without SA_RESTART makes printf drop its line.
     */
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    if (world_rank == 0)
        printf("%" PRIu64 " bytes were right\n", all);
    collectives_finish();
    return MPI_Finalize();
}
