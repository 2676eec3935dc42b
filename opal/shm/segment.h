/* Nameless shared memory. It is zeroed, its pages appear on first touch, its size is sealed, and it
 * goes away with its last user, however that one ends. Any thread, on a segment of its own. */
#ifndef OPAL_SHM_SEGMENT_H
#define OPAL_SHM_SEGMENT_H

#include "opal/base.h"

struct opal_segment {
    void *base;
    size_t size;
    int fd; /* -1 once closed */
};

/* These two leave the cause of a failure in errno. */
OPAL_API weft_status opal_segment_create(struct opal_segment *segment, size_t size);

/* Maps a segment of exactly `size` bytes. Takes over `fd`, also on failure. */
OPAL_API weft_status opal_segment_map(struct opal_segment *segment, int fd, size_t size);

/* Makes part of a segment appear now, which costs far less than a fault a page. Only a hint. */
OPAL_API void opal_segment_populate(void *part, size_t size);

/* Gives up the descriptor once everybody has attached. The mapping stays. */
OPAL_API void opal_segment_close_fd(struct opal_segment *segment);

/* Harmless on a zeroed segment, and to repeat. */
OPAL_API void opal_segment_destroy(struct opal_segment *segment);

#endif
