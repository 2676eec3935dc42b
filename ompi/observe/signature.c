/* Type signatures, as a polynomial hash: that of a repetition takes logarithmic time. */
#include "ompi/datatype/recipe.h"
#include "ompi/observe/check.h"

struct sequence {
    uint64_t hash, scale; /* the scale is the base, to the power of the length */
};

static const struct sequence empty = {0, 1};

static struct sequence join(struct sequence first, struct sequence second)
{
    return (struct sequence){first.hash * second.scale + second.hash, first.scale * second.scale};
}

static struct sequence repeat(struct sequence item, size_t count)
{
    struct sequence whole = empty;
    for (; count > 0; count /= 2, item = join(item, item))
        if (count % 2)
            whole = join(whole, item);
    return whole;
}

static struct sequence sequence_of(const struct ompi_datatype *type, size_t bytes);

/* `bytes` are at most those of one item. */
static struct sequence sequence_within(const struct ompi_datatype *type, size_t bytes)
{
    size_t count;
    if (!ompi_datatype_part(type, 0, &count))
        return (struct sequence){type->layout.primitive + 1U, 0x9e3779b97f4a7c13U};
    struct sequence whole = empty;
    const struct ompi_datatype *part;
    for (size_t i = 0; bytes > 0 && (part = ompi_datatype_part(type, i, &count)); i++) {
        const size_t taken = opal_min(bytes, count * part->layout.size);
        whole = join(whole, sequence_of(part, taken));
        bytes -= taken;
    }
    return whole;
}

static struct sequence sequence_of(const struct ompi_datatype *type, size_t bytes)
{
    if (bytes == 0 || type->layout.size == 0)
        return empty;
    if (type->element)
        type = type->element;
    const size_t size = type->layout.size;
    return join(bytes >= size ? repeat(sequence_within(type, size), bytes / size) : empty,
                bytes % size ? sequence_within(type, bytes % size) : empty);
}

struct ompi_signature ompi_signature_of(const struct ompi_datatype *type, size_t bytes)
{
    const uintptr_t slot =
        type->element ? (uintptr_t)type->element->handle - OMPI_DATATYPE_FIRST : 0;
    const struct sequence sequence = sequence_of(type, bytes);
    const uint64_t mixed = (sequence.hash ^ sequence.hash >> 32) * 0xd6e8feb86659fd93U;
    return (struct ompi_signature){bytes, (uint32_t)((mixed + sequence.scale) >> 40),
                                   slot < OMPI_DATATYPE_SLOTS ? (uint32_t)slot : 0};
}

static const struct ompi_datatype *element_of(struct ompi_signature signature)
{
    const struct ompi_datatype *type = &ompi_datatypes[signature.element % OMPI_DATATYPE_SLOTS];
    return type->layout.size > 0 ? type : NULL;
}

static bool is_untyped(struct ompi_signature signature)
{
    const struct ompi_datatype *element = element_of(signature);
    return element && (element->handle == MPI_BYTE || element->handle == MPI_PACKED);
}

bool ompi_signatures_match(struct ompi_signature a, struct ompi_signature b)
{
    return a.bytes == b.bytes &&
           (a.bytes == 0 || a.hash == b.hash || is_untyped(a) || is_untyped(b));
}

struct ompi_signature_text ompi_signature_text(struct ompi_signature signature)
{
    struct ompi_signature_text result;
    const struct ompi_datatype *element = element_of(signature);
    const bool is_whole = element && signature.bytes % element->layout.size == 0;
    snprintf(result.text, sizeof result.text, "%zu %s%s",
             (size_t)signature.bytes / (is_whole ? element->layout.size : 1),
             is_whole ? "" : "bytes of ", element ? element->standard_name : "mixed types");
    return result;
}
