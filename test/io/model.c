/* Random views, datatypes, offsets and forms of call, against an array that stands for the file.
 *
 *     model native|external32|registered FIRST-SEED SEEDS
 *
 * Every rank draws every rank's accesses, and so keeps the whole array. What a step writes depends
 * only on the place in the file, so that accesses which overlap agree. */
#include "test/io/shapes.h"

#include <fcntl.h>
#include <stdarg.h>

enum { MOST_RANKS = 16, STEPS = 10, MOST_CALLS = 3, FILE_LIMIT = 3 << 20, UNTOUCHED = 0xa5 };

static const char file_name[] = "model.data";

/* A predefined type, and how a representation stores it. */
struct element {
    MPI_Datatype type;
    int bytes, stored;
};

static enum { NATIVE, EXTERNAL32, REGISTERED } representation;

static struct {
    unsigned char bytes[FILE_LIMIT];
    long size;
} model;

/* An item is an etype: `per_item` elements. Pointers count items. */
static struct {
    struct element element;
    int per_item;
    MPI_Datatype item;
    struct shape shapes[MOST_RANKS];
    long displacements[MOST_RANKS], pointers[MOST_RANKS], shared_pointer;
    bool is_common;
} view;

static MPI_File file;
static int seed, step;
static const char *last_call = "";

__attribute__((format(printf, 1, 2))) static _Noreturn void differ(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "seed %d, step %d, rank %d of %d, after %s: %s\n", seed, step, me, ranks,
            last_call, text);
    MPI_Abort(WORLD, 1);
    abort();
}

static void expect(const char *what, long long found, long long expected)
{
    if (found != expected)
        differ("%s is %lld, not %lld", what, found, expected);
}

static void expect_success(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error == MPI_SUCCESS)
        return;
    MPI_Error_string(error, text, &(int){0});
    differ("%s", text);
}

#define CALL(name, ...) (last_call = #name, expect_success(MPI_File_##name(file, __VA_ARGS__)))

/* Representations. The registered one stores a short in more bytes and an int in fewer. */

static const struct element registered_elements[] = {{MPI_SHORT, 2, 5}, {MPI_INT, 4, 3}};

static struct element random_element(void)
{
    static const struct element elements[] = {
        {MPI_BYTE, 1, 1}, {MPI_SHORT, 2, 2}, {MPI_INT, 4, 4}, {MPI_DOUBLE, 8, 8}, {MPI_LONG, 8, 8}};
    if (representation == REGISTERED)
        return registered_elements[pick(COUNT_OF(registered_elements))];
    struct element element = elements[pick(COUNT_OF(elements))];
    if (representation == EXTERNAL32 && element.type == MPI_LONG)
        element.stored = 4;
    return element;
}

/* Memory is little-endian, and the other representations are big-endian. */
static int stored_index(const struct element *element, int significance)
{
    return representation == NATIVE ? significance : element->stored - 1 - significance;
}

static void encode(const struct element *element, const unsigned char *value, unsigned char *stored)
{
    for (int i = 0; i < element->stored; i++)
        stored[stored_index(element, i)] = i < element->bytes ? value[i] : 0x77;
}

static void decode(const struct element *element, const unsigned char *stored, unsigned char *value)
{
    const unsigned char sign = stored[stored_index(element, element->stored - 1)] >> 7 ? 0xff : 0;
    for (int i = 0; i < element->bytes; i++)
        value[i] = i < element->stored ? stored[stored_index(element, i)] : sign;
}

static int registered_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    CHECK(state == &model && (type == MPI_SHORT || type == MPI_INT));
    *extent = registered_elements[type == MPI_INT].stored;
    return MPI_SUCCESS;
}

/* Accesses. */

enum pointer { EXPLICIT, INDIVIDUAL, SHARED, POINTERS };
enum form { BLOCKING, IMMEDIATE, COLLECTIVE, IMMEDIATE_COLLECTIVE, SPLIT, FORMS };

struct access {
    enum pointer pointer;
    enum form form;
    bool is_write, is_large;
    struct shape memory;
    int count;
    long offset;
    unsigned char *buffer, *origin; /* the datatype's displacements count from the origin */
    size_t bytes;
    MPI_Request request;
    MPI_Status status;
};

static struct access accesses[MOST_CALLS];

static long elements_in(const struct access *access)
{
    return access->count * access->memory.count * view.per_item;
}

static long in_memory(const struct access *access, long element)
{
    const long item = place_of(&access->memory, element / view.per_item);
    return (item * view.per_item + element % view.per_item) * view.element.bytes;
}

static long in_file(int rank, long offset, long element)
{
    const long item = place_of(&view.shapes[rank], offset + element / view.per_item);
    return view.displacements[rank] +
           (item * view.per_item + element % view.per_item) * view.element.stored;
}

/* A conversion function gets the user's buffer, and a position in it that counts elements. */
static int convert(void *buffer, MPI_Count count, unsigned char *stored, MPI_Offset position,
                   bool is_write)
{
    const struct access *access = accesses;
    while (access->origin != buffer)
        CHECK(++access < accesses + MOST_CALLS);
    CHECK(access->is_write == is_write && position + count <= elements_in(access));
    for (long i = 0; i < count; i++, stored += view.element.stored)
        if (is_write)
            encode(&view.element, access->origin + in_memory(access, position + i), stored);
        else
            decode(&view.element, stored, access->origin + in_memory(access, position + i));
    return MPI_SUCCESS;
}

static int convert_read(void *buffer, MPI_Datatype type, int count, void *stored,
                        MPI_Offset position, void *state)
{
    CHECK(state == &model && type != MPI_DATATYPE_NULL);
    return convert(buffer, count, stored, position, false);
}

static int convert_write(void *buffer, MPI_Datatype type, int count, void *stored,
                         MPI_Offset position, void *state)
{
    CHECK(state == &model && type != MPI_DATATYPE_NULL);
    return convert(buffer, count, stored, position, true);
}

/* Reads or writes, with an int for the count or an MPI_Count. */
#define ACCESS(prefix, suffix, ...)                                             \
    (a->is_write   ? a->is_large ? CALL(prefix##write##suffix##_c, __VA_ARGS__) \
                                 : CALL(prefix##write##suffix, __VA_ARGS__)     \
       : a->is_large ? CALL(prefix##read##suffix##_c, __VA_ARGS__)              \
                   : CALL(prefix##read##suffix, __VA_ARGS__))
#define END(suffix)                                                 \
    (a->is_write ? CALL(write##suffix##_end, a->origin, &a->status) \
                 : CALL(read##suffix##_end, a->origin, &a->status))
#define DATA a->origin, a->count, a->memory.type

static void call_explicit(struct access *a)
{
    if (a->form == BLOCKING)
        ACCESS(, _at, a->offset, DATA, &a->status);
    else if (a->form == IMMEDIATE)
        ACCESS(i, _at, a->offset, DATA, &a->request);
    else if (a->form == COLLECTIVE)
        ACCESS(, _at_all, a->offset, DATA, &a->status);
    else if (a->form == IMMEDIATE_COLLECTIVE)
        ACCESS(i, _at_all, a->offset, DATA, &a->request);
    else
        ACCESS(, _at_all_begin, a->offset, DATA), END(_at_all);
}

static void call_individual(struct access *a)
{
    if (a->form == BLOCKING)
        ACCESS(, , DATA, &a->status);
    else if (a->form == IMMEDIATE)
        ACCESS(i, , DATA, &a->request);
    else if (a->form == COLLECTIVE)
        ACCESS(, _all, DATA, &a->status);
    else if (a->form == IMMEDIATE_COLLECTIVE)
        ACCESS(i, _all, DATA, &a->request);
    else
        ACCESS(, _all_begin, DATA), END(_all);
}

static void call_shared(struct access *a)
{
    if (a->form == SPLIT) {
        ACCESS(, _ordered_begin, DATA), END(_ordered);
        return;
    }
    if (a->form >= COLLECTIVE) {
        ACCESS(, _ordered, DATA, &a->status);
        return;
    }
    /* In turns, for an order that the model knows. */
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Barrier(WORLD);
        if (rank == me && a->form == BLOCKING)
            ACCESS(, _shared, DATA, &a->status);
        else if (rank == me)
            ACCESS(i, _shared, DATA, &a->request);
    }
    MPI_Barrier(WORLD);
}

/* How many of a rank's items begin before this byte of the file. */
static long items_before(int rank, long byte)
{
    long low = 0, high = FILE_LIMIT;
    while (low < high) {
        const long middle = (low + high) / 2;
        if (in_file(rank, middle, 0) < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static long item_bytes(void)
{
    return (long)view.per_item * view.element.stored;
}

static void allocate_buffer(struct access *access)
{
    const struct shape *shape = &access->memory;
    long least = 0, most = 0;
    for (long i = 0; i < shape->count; i++) {
        least = shape->places[i] < least ? shape->places[i] : least;
        most = shape->places[i] > most ? shape->places[i] : most;
    }
    const long bytes = (long)view.per_item * view.element.bytes, guard = 16;
    access->bytes =
        (size_t)((most - least + 1 + access->count * shape->extent) * bytes + 2 * guard);
    access->buffer = memset(allocate(access->bytes), UNTOUCHED, access->bytes);
    access->origin = access->buffer + guard - least * bytes;
}

static void write_model(const struct access *access, int rank)
{
    for (long i = 0; i < elements_in(access); i++) {
        const long at = in_file(rank, access->offset, i), end = at + view.element.stored;
        uint64_t value = mix((uint64_t)at << 24 ^ (uint64_t)seed * STEPS ^ (uint64_t)step << 50);
        if (view.element.stored < view.element.bytes)
            value = (uint64_t)((int64_t)value >> (64 - 8 * view.element.stored));
        encode(&view.element, (const unsigned char *)&value, model.bytes + at);
        if (rank == me)
            memcpy(access->origin + in_memory(access, i), &value, (size_t)view.element.bytes);
        model.size = end > model.size ? end : model.size;
    }
}

static long random_offset(int rank, long near)
{
    return one_in(3) ? 0 : pick(items_before(rank, near) + 2);
}

static void seek(long offset, long pointer, bool is_shared)
{
    const int whence[] = {MPI_SEEK_SET, MPI_SEEK_CUR};
    const bool is_relative = (offset + step) % 2;
    if (is_shared)
        CALL(seek_shared, offset - (is_relative ? pointer : 0), whence[is_relative]);
    else
        CALL(seek, offset - (is_relative ? pointer : 0), whence[is_relative]);
}

/* Draws one rank's part in a call, moves its pointer, and applies a write to the model. */
static void draw_part(struct access *access, int rank, long offset, long wanted_bytes)
{
    long *pointer = access->pointer == SHARED ? &view.shared_pointer : &view.pointers[rank];
    if (access->pointer == EXPLICIT) {
        pointer = &offset;
    } else if (access->pointer == INDIVIDUAL && one_in(2)) {
        if (rank == me)
            seek(offset, *pointer, false);
        *pointer = offset;
    }
    access->offset = *pointer;
    access->is_large = one_in(2);
    const long bytes = (long)view.per_item * view.element.bytes;
    access->memory = random_shape(view.item, bytes, false, 1 + 100000 / bytes);
    long items = one_in(6) || wanted_bytes < 0 ? 0 : 1 + pick(wanted_bytes / item_bytes() + 1);
    const long room = items_before(rank, FILE_LIMIT - item_bytes()) - access->offset;
    const long most_copies = 4 * FILE_LIMIT / (access->memory.extent * bytes);
    items = (items + access->memory.count - 1) / access->memory.count * access->memory.count;
    items = items < room ? items : room > 0 ? room : 0;
    items /= access->memory.count;
    access->count = (int)(items < most_copies ? items : most_copies);
    *pointer += access->count * access->memory.count;
    if (rank == me)
        allocate_buffer(access);
    if (access->is_write)
        write_model(access, rank);
}

static void start_call(struct access *own, bool is_write)
{
    static const long scales[] = {40, 2000, 2000, 30000, 30000, 600000};
    struct access common = {.is_write = is_write, .request = MPI_REQUEST_NULL};
    common.pointer = (enum pointer)pick(view.is_common ? POINTERS : SHARED);
    common.form = (enum form)pick(FORMS);
    const long wanted_bytes = scales[pick(COUNT_OF(scales))] / ranks;
    const long near = model.size + (is_write ? wanted_bytes : 0);
    const long common_offset = random_offset(0, near);
    const bool are_abreast = one_in(2);
    const int only_rank = one_in(8) ? pick(ranks) : -1;
    if (common.pointer == SHARED && one_in(2)) {
        seek(common_offset, view.shared_pointer, true);
        view.shared_pointer = common_offset;
    }
    for (int rank = 0; rank < ranks; rank++) {
        struct access other, *part = rank == me ? own : &other;
        *part = common;
        draw_part(part, rank, are_abreast ? common_offset : random_offset(rank, near),
                  only_rank < 0 || only_rank == rank ? wanted_bytes : -1);
        if (rank != me)
            shape_free(&other.memory);
    }
    static void (*const calls[])(struct access *) = {call_explicit, call_individual, call_shared};
    calls[own->pointer](own);
    MPI_Type_free(&own->memory.type);
}

/* Checks and then wipes what a read delivered. Returns how many elements the file held. */
static long check_read(const struct access *access)
{
    const size_t bytes = (size_t)view.element.bytes;
    long present = 0;
    for (long i = 0; i < elements_in(access); i++) {
        const long at = in_file(me, access->offset, i);
        unsigned char expected[sizeof(uint64_t)], *found = access->origin + in_memory(access, i);
        if (at + view.element.stored <= model.size) {
            decode(&view.element, model.bytes + at, expected);
            if (memcmp(found, expected, bytes) != 0)
                differ("element %ld of %ld, from byte %ld of %ld, is wrong (pointer %d, form %d)",
                       i, elements_in(access), at, model.size, access->pointer, access->form);
            present++;
        }
        memset(found, UNTOUCHED, bytes);
    }
    for (size_t i = 0; i < access->bytes; i++)
        if (access->buffer[i] != UNTOUCHED)
            differ("a read changed byte %zu of the buffer, which is outside its datatype", i);
    return present;
}

static void finish_call(struct access *access)
{
    if (access->request != MPI_REQUEST_NULL && step % 2)
        expect_success(MPI_Wait(&access->request, &access->status));
    while (access->request != MPI_REQUEST_NULL)
        expect_success(MPI_Test(&access->request, &(int){0}, &access->status));
    const long elements = access->is_write ? elements_in(access) : check_read(access);
    /* The part of an element at the end of the file may be counted. */
    const int bytes = count_in(&access->status, MPI_BYTE);
    if (bytes / view.element.bytes != elements)
        differ("the status counts %d bytes, not %ld (pointer %d, form %d)", bytes,
               elements * view.element.bytes, access->pointer, access->form);
    shape_free(&access->memory);
    free(access->buffer);
    access->origin = NULL;
}

/* The file as a whole. */

static void synchronize(void)
{
    expect_success(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    expect_success(MPI_File_sync(file));
}

static void compare_contents(void)
{
    static unsigned char found[FILE_LIMIT + 1];
    FILE *stream = fopen(file_name, "rb");
    CHECK(stream != NULL);
    posix_fadvise(fileno(stream), 0, 0, POSIX_FADV_DONTNEED); /* on NFS cached pages may be stale */
    expect("the file's length", (long)fread(found, 1, sizeof found, stream), model.size);
    fclose(stream);
    for (long i = 0; i < model.size; i++)
        if (found[i] != model.bytes[i])
            differ("byte %ld of %ld is %#x, not %#x", i, model.size, found[i], model.bytes[i]);
}

static void compare_file(void)
{
    synchronize();
    MPI_Offset size;
    CALL(get_size, &size);
    expect("the size", size, model.size);
    if (pick(ranks) == me)
        compare_contents();
    MPI_Barrier(WORLD);
}

static void compare_pointers(void)
{
    MPI_Offset found;
    CALL(get_position, &found);
    expect("the pointer", found, view.pointers[me]);
    const long offset = pick(5000);
    CALL(get_byte_offset, offset, &found);
    expect("the byte offset", found, in_file(me, offset, 0));
    if (one_in(3)) {
        CALL(seek, 0, MPI_SEEK_END);
        for (int rank = 0; rank < ranks; rank++)
            view.pointers[rank] = items_before(rank, model.size);
        CALL(get_position, &found);
        expect("the pointer at the end", found, view.pointers[me]);
    }
    if (view.is_common && one_in(2)) {
        MPI_Barrier(WORLD);
        CALL(get_position_shared, &found);
        expect("the shared pointer", found, view.shared_pointer);
    }
    MPI_Barrier(WORLD);
}

static void resize(void)
{
    const long size = pick(model.size + 5000 < FILE_LIMIT ? model.size + 5000 : FILE_LIMIT);
    if (one_in(2)) {
        CALL(preallocate, size);
        model.size = size > model.size ? size : model.size;
    } else {
        CALL(set_size, size);
        if (size < model.size)
            memset(model.bytes + size, 0, (size_t)(model.size - size));
        model.size = size;
    }
    compare_file();
}

static MPI_Info random_hints(void)
{
    static const char *const hints[][4] = {{"cb_buffer_size", "4096", "20000", "262144"},
                                           {"cb_nodes", "1", "2", "5"},
                                           {"striping_unit", "512", "12288", "65536"},
                                           {"collective_buffering", "true", "true", "false"},
                                           {"romio_cb_write", "enable", "enable", "disable"},
                                           {"romio_cb_read", "enable", "enable", "disable"}};
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < COUNT_OF(hints); i++)
        if (one_in(2))
            MPI_Info_set(info, hints[i][0], hints[i][1 + pick(3)]);
    return info;
}

static void free_view(void)
{
    for (int rank = 0; rank < ranks; rank++)
        shape_free(&view.shapes[rank]);
    MPI_Type_free(&view.item);
}

static void set_random_view(const char *representation_name)
{
    static const int item_lengths[] = {1, 1, 1, 3, 16, 512};
    view.element = random_element();
    view.per_item = item_lengths[pick(COUNT_OF(item_lengths))];
    MPI_Type_contiguous(view.per_item, view.element.type, &view.item);
    MPI_Type_commit(&view.item);
    const long start = one_in(2) ? 0 : pick(9000), widest = FILE_LIMIT / 8 / item_bytes();
    const bool is_dealt = one_in(2);
    view.is_common = !is_dealt && one_in(2);
    view.shared_pointer = 0;
    if (is_dealt)
        deal_shapes(view.item, item_bytes(), view.shapes);
    const uint64_t first_state = random_state;
    for (int rank = 0; rank < ranks; rank++) {
        if (view.is_common)
            random_state = first_state;
        if (!is_dealt)
            view.shapes[rank] = random_shape(view.item, item_bytes(), true, widest);
        view.displacements[rank] = start + (is_dealt ? 0 : pick(300) * view.element.stored);
        view.pointers[rank] = 0;
    }
    MPI_Info info = random_hints();
    CALL(set_view, view.displacements[me], view.per_item == 1 ? view.element.type : view.item,
         view.shapes[me].type, representation_name, info);
    MPI_Info_free(&info);
    MPI_Aint extent;
    CALL(get_type_extent, view.shapes[me].type, &extent);
    expect("the filetype's extent", extent, view.shapes[me].extent * item_bytes());
    MPI_Type_free(&view.shapes[me].type);
}

static void take_step(void)
{
    const bool is_write = step == 0 || one_in(2);
    const int calls = one_in(2) ? 1 : 1 + pick(MOST_CALLS);
    for (int i = 0; i < calls; i++)
        start_call(&accesses[i], is_write);
    for (int i = calls; i-- > 0;)
        finish_call(&accesses[i]);
    if (is_write)
        compare_file();
    compare_pointers();
    if (one_in(8))
        resize();
    if (one_in(8))
        CALL(set_atomicity, one_in(2));
}

static void run_seed(const char *representation_name)
{
    random_state = mix((uint64_t)seed);
    memset(model.bytes, 0, (size_t)model.size);
    model.size = step = 0;
    MPI_Info info = random_hints();
    expect_success(MPI_File_open(WORLD, file_name, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR,
                                 info, &file));
    MPI_Info_free(&info);
    set_random_view(representation_name);
    for (; step < STEPS; step++) {
        take_step();
        if (one_in(3)) {
            free_view();
            set_random_view(representation_name);
        }
    }
    free_view();
    expect_success(MPI_File_close(&file));
    MPI_Barrier(WORLD);
    if (me == 0) {
        compare_contents();
        expect_success(MPI_File_delete(file_name, MPI_INFO_NULL));
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    CHECK(argc == 4 && ranks <= MOST_RANKS);
    return_errors();
    if (strcmp(argv[1], "external32") == 0) {
        representation = EXTERNAL32;
    } else if (strcmp(argv[1], "registered") == 0) {
        representation = REGISTERED;
        expect_success(
            MPI_Register_datarep(argv[1], convert_read, convert_write, registered_extent, &model));
    }
    const int first = (int)strtol(argv[2], NULL, 10), seeds = (int)strtol(argv[3], NULL, 10);
    for (seed = first; seed < first + seeds; seed++)
        run_seed(argv[1]);
    if (me == 0)
        printf("ok %d seeds\n", seeds);
    return MPI_Finalize();
}
