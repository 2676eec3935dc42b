/* MPI_Pack and MPI_Unpack, in the native form and in external32. */
#include "ompi/datatype/recipe.h"

#include <endian.h>
#include <string.h>
#include <strings.h>

#include "ompi/comm/comm.h"

enum { CHUNK_BYTES = 2048, SCALAR_BYTES_MAX = 16 };
enum direction { PACK, UNPACK };

static opal_uint128 load(const unsigned char *from, size_t size, bool is_big_endian, bool is_signed)
{
    const unsigned char top = from[is_big_endian ? 0 : size - 1];
    opal_uint128 value = is_signed && top >> 7 ? ~(opal_uint128)0 : 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | from[is_big_endian ? i : size - 1 - i];
    return value;
}

static void store(unsigned char *to, size_t size, bool is_big_endian, opal_uint128 value)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        to[is_big_endian ? size - 1 - i : i] = (unsigned char)value;
}

/* A basic type, or one half of a complex one. */
struct scalar {
    size_t size, external_size;
    bool is_signed, is_long_double;
};

static struct scalar scalar_of(const struct ompi_datatype *type)
{
    const enum opal_primitive primitive = type->layout.primitive;
    const size_t halves = primitive >= OPAL_COMPLEX_HALF && primitive <= OPAL_COMPLEX_QUAD ? 2 : 1;
    return (struct scalar){type->layout.size / halves, type->external_size / halves,
                           primitive <= OPAL_INT128,
                           primitive == OPAL_LONG_DOUBLE || primitive == OPAL_COMPLEX_LONG_DOUBLE};
}

/* external32 is big-endian. A long double travels as binary128, and a long keeps its low half. */
static void convert_scalar(const struct scalar *scalar, enum direction direction,
                           unsigned char *native, unsigned char *external)
{
    const bool is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    union {
        long double extended;
        opal_quad quad;
        unsigned char bytes[SCALAR_BYTES_MAX];
    } value = {.bytes = {0}};
    if (direction == PACK) {
        memcpy(value.bytes, native, scalar->size);
        if (scalar->is_long_double)
            value.quad = (opal_quad)value.extended;
        store(external, scalar->external_size, true,
              load(value.bytes, scalar->size, is_big_endian, false));
    } else {
        store(value.bytes, scalar->size, is_big_endian,
              load(external, scalar->external_size, true, scalar->is_signed));
        if (scalar->is_long_double)
            value.extended = (long double)value.quad;
        memcpy(native, value.bytes, scalar->size);
    }
}

/* The common scalars differ from external32 only in the order of their bytes. */
static bool reorder(struct scalar scalar, unsigned char *to, const unsigned char *from,
                    size_t length)
{
    if (scalar.size != scalar.external_size || scalar.size == 2 || scalar.size > 8)
        return false;
    if (scalar.size == 1)
        memcpy(to, from, length);
    for (size_t at = 0; scalar.size == 4 && at < length; at += 4) {
        uint32_t value;
        memcpy(&value, from + at, 4);
        memcpy(to + at, &(uint32_t){htobe32(value)}, 4);
    }
    for (size_t at = 0; scalar.size == 8 && at < length; at += 8) {
        uint64_t value;
        memcpy(&value, from + at, 8);
        memcpy(to + at, &(uint64_t){htobe64(value)}, 8);
    }
    return true;
}

struct conversion {
    enum direction direction;
    struct opal_buffer native;
    size_t offset;
    unsigned char *external;
    unsigned char chunk[CHUNK_BYTES];
};

static void convert_scalars(struct conversion *conversion, struct scalar scalar, size_t bytes)
{
    bytes = opal_min(bytes, conversion->native.bytes - conversion->offset);
    while (bytes) {
        const size_t length = opal_min(bytes, CHUNK_BYTES);
        if (conversion->direction == PACK)
            opal_buffer_pack(&conversion->native, conversion->offset, conversion->chunk, length);
        unsigned char *chunk = conversion->chunk, *external = conversion->external;
        const bool is_done = conversion->direction == PACK
                                 ? reorder(scalar, external, chunk, length)
                                 : reorder(scalar, chunk, external, length);
        for (size_t i = 0; !is_done && i < length / scalar.size; i++)
            convert_scalar(&scalar, conversion->direction, chunk + i * scalar.size,
                           external + i * scalar.external_size);
        conversion->external += length / scalar.size * scalar.external_size;
        if (conversion->direction == UNPACK)
            opal_buffer_unpack(&conversion->native, conversion->offset, conversion->chunk, length);
        conversion->offset += length;
        bytes -= length;
    }
}

static void convert(struct conversion *conversion, const struct ompi_datatype *type, size_t count)
{
    if (type->layout.size == 0)
        return;
    if (type->element && type->element->elements == 1) {
        convert_scalars(conversion, scalar_of(type->element), count * type->layout.size);
        return;
    }
    const struct ompi_datatype *part;
    size_t part_count;
    for (; count; count--)
        for (size_t i = 0; (part = ompi_datatype_part(type, i, &part_count)); i++)
            convert(conversion, part, part_count);
}

static void convert_start(enum direction direction, const void *base,
                          const struct ompi_datatype *type, size_t bytes, const void *external)
{
    const size_t count = bytes ? (bytes - 1) / type->layout.size + 1 : 0;
    struct conversion conversion = {.direction = direction,
                                    .native = opal_buffer_of(base, count, &type->layout),
                                    .external = (unsigned char *)external};
    conversion.native.bytes = bytes;
    convert(&conversion, type, count);
}

void ompi_external32_pack(const void *base, const struct ompi_datatype *type, size_t bytes,
                          void *external)
{
    convert_start(PACK, base, type, bytes, external);
}

void ompi_external32_unpack(void *base, const struct ompi_datatype *type, size_t bytes,
                            const void *external)
{
    convert_start(UNPACK, base, type, bytes, external);
}

/* The packed side of a call. */
struct stream {
    bool is_external;
    const void *base;
    MPI_Count size;
    struct ompi_counts position;
};

static size_t packed_size(const struct ompi_datatype *type, bool is_external)
{
    return is_external ? type->external_size : type->layout.size;
}

static int transfer(enum direction direction, const void *data, MPI_Count count,
                    MPI_Datatype datatype, struct stream stream)
{
    struct opal_buffer native;
    datatype = ompi_datatype_for(count, datatype);
    OMPI_TRY(ompi_buffer_check(data, count, datatype, &native));
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(stream.position.values, MPI_ERR_ARG, "position is NULL");
    const MPI_Count position = ompi_count_at(stream.position, 0), size = stream.size;
    const size_t bytes = (size_t)count * packed_size(type, stream.is_external);
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_COUNT);
    OMPI_REQUIRE_NATURAL(position, MPI_ERR_ARG);
    /* Programs unpack whatever they received, and other libraries let an empty message pass. */
    if (direction == UNPACK && size == 0)
        return MPI_SUCCESS;
    OMPI_REQUIRE(stream.base || !bytes, MPI_ERR_ARG, "the packed buffer is NULL");
    OMPI_REQUIRE(position <= size && bytes <= (size_t)(size - position), MPI_ERR_TRUNCATE,
                 "%zu bytes at position %lld do not fit in a packed buffer of %lld", bytes,
                 (long long)position, (long long)size);
    void *packed = opal_displace(stream.base, position);
    if (stream.is_external)
        convert_start(direction, data, type, native.bytes, packed);
    else if (direction == PACK)
        opal_buffer_pack(&native, 0, packed, bytes);
    else
        opal_buffer_unpack(&native, 0, packed, bytes);
    ompi_count_store(stream.position, 0, position + (MPI_Count)bytes);
    return MPI_SUCCESS;
}

static int measure(MPI_Count incount, MPI_Datatype datatype, bool is_external,
                   struct ompi_counts size)
{
    MPI_Count bytes;
    OMPI_REQUIRE_NATURAL(incount, MPI_ERR_COUNT);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(size.values, MPI_ERR_ARG, "size is NULL");
    if (__builtin_mul_overflow(incount, (MPI_Count)packed_size(type, is_external), &bytes))
        bytes = MPI_UNDEFINED;
    ompi_count_store(size, 0, bytes);
    return MPI_SUCCESS;
}

static int check_comm(MPI_Comm comm)
{
    struct ompi_comm *communicator;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &communicator));
    return MPI_SUCCESS;
}

static int check_datarep(const char *datarep)
{
    OMPI_REQUIRE_POINTER(datarep);
    OMPI_REQUIRE(strcasecmp(datarep, "external32") == 0, MPI_ERR_UNSUPPORTED_DATAREP,
                 "datarep is \"%.64s\"; it must be \"external32\"", datarep);
    return MPI_SUCCESS;
}

int ompi_pack(const void *inbuf, MPI_Count incount, MPI_Datatype datatype, void *outbuf,
              MPI_Count outsize, struct ompi_counts position, MPI_Comm comm)
{
    OMPI_TRY(check_comm(comm));
    return transfer(PACK, inbuf, incount, datatype,
                    (struct stream){false, outbuf, outsize, position});
}

int ompi_unpack(const void *inbuf, MPI_Count insize, struct ompi_counts position, void *outbuf,
                MPI_Count outcount, MPI_Datatype datatype, MPI_Comm comm)
{
    OMPI_TRY(check_comm(comm));
    return transfer(UNPACK, outbuf, outcount, datatype,
                    (struct stream){false, inbuf, insize, position});
}

int ompi_pack_size(MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, struct ompi_counts size)
{
    OMPI_TRY(check_comm(comm));
    return measure(incount, datatype, false, size);
}

int ompi_pack_external(const char *datarep, const void *inbuf, MPI_Count incount,
                       MPI_Datatype datatype, void *outbuf, MPI_Count outsize, MPI_Count *position)
{
    OMPI_TRY(check_datarep(datarep));
    return transfer(PACK, inbuf, incount, datatype,
                    (struct stream){true, outbuf, outsize, ompi_wide_counts(position)});
}

int ompi_unpack_external(const char *datarep, const void *inbuf, MPI_Count insize,
                         MPI_Count *position, void *outbuf, MPI_Count outcount,
                         MPI_Datatype datatype)
{
    OMPI_TRY(check_datarep(datarep));
    return transfer(UNPACK, outbuf, outcount, datatype,
                    (struct stream){true, inbuf, insize, ompi_wide_counts(position)});
}

int ompi_pack_external_size(const char *datarep, MPI_Count incount, MPI_Datatype datatype,
                            MPI_Count *size)
{
    OMPI_TRY(check_datarep(datarep));
    return measure(incount, datatype, true, ompi_wide_counts(size));
}
