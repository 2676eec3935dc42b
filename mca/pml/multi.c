#include "mca/pml/multi.h"

#include <assert.h>

struct pml_slice pml_multi_step(struct pml_multi *multi, enum pml_multi_event event, size_t length)
{
    if (event == PML_MULTI_FINISH) {
        assert(multi->in_flight > 0);
        if (--multi->in_flight == 0 && multi->life == PML_MULTI_RETIRED)
            multi->life = PML_MULTI_RELEASED;
        return (struct pml_slice){0, 0};
    }
    assert(multi->life == PML_MULTI_POSTED);
    const struct pml_slice slice = {multi->used, opal_min(length, multi->size - multi->used)};
    multi->used += slice.length;
    multi->in_flight++;
    const size_t left = multi->size - multi->used;
    if (event == PML_MULTI_LAST_CUT || left == 0 || left < multi->minimum)
        multi->life = PML_MULTI_RETIRED;
    return slice;
}
