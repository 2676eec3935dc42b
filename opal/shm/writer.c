#include "opal/shm/writer.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "opal/clock.h"
#include "opal/system.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    BYTES_PER_LOOK = 512 << 10,
    BYTES_PER_RETRY = 48 << 10,
    LOOKS_TO_SWITCH = 3,
    CALIBRATIONS = 8
};

static uint64_t memory_ns; /* what time_load gives for a line that is in no cache */

static uint64_t time_load(const struct opal_read_stamp *stamp, uint32_t *value)
{
    const uint64_t start = opal_now_ns();
    _mm_lfence();
    *value = atomic_load_explicit(&stamp->value, memory_order_relaxed);
    _mm_lfence();
    return opal_now_ns() - start;
}

static void calibrate(void)
{
    static struct opal_read_stamp stamp;
    memory_ns = UINT64_MAX;
    for (uint32_t i = 0, value; i < CALIBRATIONS; i++) {
        opal_stamp_read(&stamp, i);
        _mm_clflush(&stamp);
        _mm_mfence();
        memory_ns = opal_min(memory_ns, time_load(&stamp, &value));
    }
}

void opal_writer_look(struct opal_writer *writer, const struct opal_read_stamp *stamp)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, calibrate);
    const uint32_t last = writer->seen;
    _mm_mfence(); /* or the load would queue behind our own stores */
    const uint64_t ns = time_load(stamp, &writer->seen);
    const bool is_far = ns >= memory_ns - memory_ns / 5;
    /* An unchanged stamp came from our own cache. */
    if (writer->seen != last)
        writer->dissent = is_far == writer->streams ? 0 : writer->dissent + 1;
    if (writer->dissent == LOOKS_TO_SWITCH) {
        writer->streams = is_far;
        writer->dissent = 0;
    }
    writer->until_look =
        writer->dissent > 0 || writer->seen == last ? BYTES_PER_RETRY : BYTES_PER_LOOK;
}

void opal_stream(void *to, const void *from, size_t length)
{
    const __m128i *in = from;
    __m128i *out = to;
    for (; length >= OPAL_CACHE_LINE; length -= OPAL_CACHE_LINE, in += 4, out += 4) {
        const __m128i a = _mm_loadu_si128(in), b = _mm_loadu_si128(in + 1),
                      c = _mm_loadu_si128(in + 2), d = _mm_loadu_si128(in + 3);
        _mm_stream_si128(out, a);
        _mm_stream_si128(out + 1, b);
        _mm_stream_si128(out + 2, c);
        _mm_stream_si128(out + 3, d);
    }
    opal_copy(out, in, length);
    _mm_sfence(); /* no other store orders these */
}
#else
/* Arm's cores turn to streaming by themselves when whole lines are written. */
void opal_writer_look(struct opal_writer *writer, const struct opal_read_stamp *stamp)
{
    (void)stamp;
    *writer = (struct opal_writer){.until_look = SIZE_MAX};
}

void opal_stream(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}
#endif

uint32_t opal_cache_domain(void)
{
    unsigned cpu = 0, node = 0;
    char sharers[16];
    getcpu(&cpu, &node);
    opal_read_small_file(sharers, sizeof sharers,
                         "/sys/devices/system/cpu/cpu%u/cache/index3/shared_cpu_list", cpu);
    return node << 16 | (uint16_t)strtoul(sharers, NULL, 10);
}
