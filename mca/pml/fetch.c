#include "mca/pml/fetch.h"

#include <math.h>

enum {
    SMALLEST_CLASS = 256 << 10, /* each further one reaches four times as far */
    FIRST_TRIAL = 16,           /* by then the pages of the buffers and of the ring are in place */
    SMALLEST_TURN_BITS = 19,    /* half a millisecond, for a few fetches of the smallest class */
    LONGEST_PAUSE = 10,         /* in transfers; the rest of it is the program's own work */
    TURNS = 64                  /* each way gets one of these, and the winner the rest */
};

static unsigned size_class_of(size_t length)
{
    unsigned size_class = 0;
    while (size_class < PML_SIZE_CLASSES - 1 && length > (size_t)SMALLEST_CLASS << 2 * size_class)
        size_class++;
    return size_class;
}

/* The median, so that neither a page fault nor an interrupt decides. */
static float median(const float samples[PML_SAMPLES])
{
    const float low = samples[0] < samples[1] ? samples[0] : samples[1],
                high = samples[0] < samples[1] ? samples[1] : samples[0];
    return samples[2] < low ? low : samples[2] > high ? high : samples[2];
}

static void note_sample(float samples[PML_SAMPLES], uint64_t ns, size_t bytes)
{
    memmove(samples + 1, samples, (PML_SAMPLES - 1) * sizeof *samples);
    samples[0] = (float)(ns + 1) / (float)bytes;
}

/* The margin keeps the two sides of a close race from choosing differently. */
static bool beats(const struct pml_fetch_costs *costs, enum pml_way way, enum pml_way rival)
{
    const float own = median(costs->transfers[way]), rivals = median(costs->transfers[rival]);
    return own > 0 &&
           own + fminf(median(costs->pauses[way]), LONGEST_PAUSE * rivals) <
               0.9F * rivals + fminf(median(costs->pauses[rival]), LONGEST_PAUSE * rivals);
}

static enum pml_way other_than(enum pml_way way)
{
    return way == PML_BY_READ ? PML_BY_FRAMES : PML_BY_READ;
}

static void choose(struct pml_fetch_history *history, struct pml_fetch_costs *costs,
                   const struct pml_fetch_facts *facts, uint64_t now)
{
    const bool is_plain = facts->source == BTL_MEMORY_PLAIN || facts->target == BTL_MEMORY_PLAIN;
    const enum pml_way guess = is_plain ? PML_BY_FRAMES : PML_BY_READ, other = other_than(guess);
    const uint64_t turn = (now >> (SMALLEST_TURN_BITS + 2 * size_class_of(facts->length))) % TURNS;
    if (costs->choices < FIRST_TRIAL + PML_SAMPLES) {
        history->way = costs->choices++ < FIRST_TRIAL ? guess : other;
        history->is_timed = true;
    } else if (turn < PML_WAYS) {
        history->way = (enum pml_way)turn;
        history->is_timed = true;
    } else {
        history->way = beats(costs, other, guess) ? other : guess;
        /* So the guess is back at once when the program turns to another pattern. */
        history->is_timed = history->way != guess;
    }
}

void pml_fetch_begin(struct pml_fetch_history *history, struct pml_fetch *fetch,
                     const struct pml_fetch_facts *facts, uint64_t now)
{
    struct pml_fetch_costs *costs =
        &history->costs[facts->source + facts->target][size_class_of(facts->length)];
    if (history->pauses && history->in_flight[history->way] == 0) {
        note_sample(history->pauses, now - history->last_end[history->way], history->timed_bytes);
        history->pauses = NULL;
        history->timed_bytes = 0;
    }
    /* Two ways at once would spoil each other's times. */
    if (history->in_flight[history->way] == 0)
        choose(history, costs, facts, now);
    *fetch = (struct pml_fetch){.costs = costs,
                                .start = now,
                                .way = facts->is_sender_waiting ? history->way : PML_BY_READ,
                                .is_sample = history->is_timed && facts->is_sender_waiting};
    fetch->prefers_frames = fetch->way != history->way;
    history->in_flight[fetch->way]++;
}

void pml_fetch_turn_to_frames(struct pml_fetch_history *history, struct pml_fetch *fetch)
{
    history->in_flight[PML_BY_READ]--;
    history->in_flight[PML_BY_FRAMES]++;
    fetch->way = PML_BY_FRAMES;
    fetch->is_sample = fetch->prefers_frames && history->is_timed;
}

void pml_fetch_end(struct pml_fetch_history *history, struct pml_fetch *fetch, size_t length,
                   uint64_t now)
{
    const enum pml_way way = fetch->way, other = other_than(way);
    /* One that queued behind others began when the last of those ended. */
    const uint64_t start = opal_max(fetch->start, history->last_end[way]);
    if (fetch->is_sample && history->in_flight[other] == 0 && history->last_end[other] <= start) {
        note_sample(fetch->costs->transfers[way], now - start, length);
        history->pauses = fetch->costs->pauses[way];
        history->timed_bytes += length;
    }
    history->in_flight[way]--;
    history->last_end[way] = now;
    fetch->costs = NULL;
}
