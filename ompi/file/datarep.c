#include "ompi/file/datarep.h"

#include <stdlib.h>
#include <strings.h>

#include "ompi/core/text.h"
#include "ompi/datatype/recipe.h"
#include "ompi/file/file.h"

static const struct ompi_datarep predefined[] = {{.kind = OMPI_NATIVE, .name = "native"},
                                                 {.kind = OMPI_NATIVE, .name = "internal"},
                                                 {.kind = OMPI_EXTERNAL32, .name = "external32"}};
static const struct ompi_datarep *registered;

/* Other libraries take the standard's names in capitals too. */
const struct ompi_datarep *ompi_datarep_find(const char *name)
{
    for (size_t i = 0; i < opal_count_of(predefined); i++)
        if (!strcasecmp(name, predefined[i].name))
            return &predefined[i];
    const struct ompi_datarep *datarep = registered;
    while (datarep && strcmp(name, datarep->name) != 0)
        datarep = datarep->next;
    return datarep;
}

static int add(const char *datarep, struct ompi_datarep model)
{
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE_POINTER(datarep);
    OMPI_REQUIRE(*datarep && strlen(datarep) < MPI_MAX_DATAREP_STRING, MPI_ERR_ARG,
                 "datarep must have from 1 to %d characters", MPI_MAX_DATAREP_STRING - 1);
    OMPI_REQUIRE(!ompi_datarep_find(datarep), MPI_ERR_DUP_DATAREP,
                 "there is a data representation \"%s\" already", datarep);
    OMPI_REQUIRE(model.extent.function, MPI_ERR_ARG, "dtype_file_extent_fn is NULL");
    struct ompi_datarep *added = malloc(sizeof *added);
    if (!added)
        return ompi_no_memory();
    *added = model;
    ompi_copy_text(added->name, sizeof added->name, datarep);
    added->next = registered;
    registered = added;
    return MPI_SUCCESS;
}

int ompi_register_datarep(const char *datarep, struct ompi_conversion_callback read_conversion_fn,
                          struct ompi_conversion_callback write_conversion_fn,
                          struct ompi_extent_callback dtype_file_extent_fn, void *extra_state)
{
    const struct ompi_datarep model = {
        .kind = OMPI_REGISTERED,
        .converters = {[IO_READ] = read_conversion_fn, [IO_WRITE] = write_conversion_fn},
        .extent = dtype_file_extent_fn,
        .state = extra_state};
    return ompi_blame_no_file(add(datarep, model));
}

/* Sizes */

static int ask_for_size(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                        size_t *size)
{
    MPI_Aint extent = 0;
    ompi_leave();
    const int code =
        datarep->extent.function(datarep->extent.context, type->handle, &extent, datarep->state);
    ompi_enter();
    OMPI_REQUIRE(code == MPI_SUCCESS, MPI_ERR_CONVERSION,
                 "the extent function of \"%s\" returned %d", datarep->name, code);
    OMPI_REQUIRE(extent != MPI_UNDEFINED, MPI_ERR_VALUE_TOO_LARGE,
                 "the extent function of \"%s\" gave MPI_UNDEFINED", datarep->name);
    OMPI_REQUIRE(extent > 0, MPI_ERR_CONVERSION, "the extent function of \"%s\" gave %lld",
                 datarep->name, (long long)extent);
    *size = (size_t)extent;
    return MPI_SUCCESS;
}

int ompi_datarep_size(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                      size_t *size)
{
    if (datarep->kind != OMPI_REGISTERED || type->layout.size == 0) {
        *size = datarep->kind == OMPI_NATIVE ? type->layout.size : type->external_size;
        return MPI_SUCCESS;
    }
    if (type->layout.is_predefined && !type->pair[0])
        return ask_for_size(datarep, type, size);
    const struct ompi_datatype *part;
    size_t count, part_size;
    *size = 0;
    for (size_t i = 0; (part = ompi_datatype_part(type, i, &count)); i++) {
        OMPI_TRY(ompi_datarep_size(datarep, part, &part_size));
        OMPI_REQUIRE(!__builtin_mul_overflow(count, part_size, &part_size) &&
                         !__builtin_add_overflow(*size, part_size, size),
                     MPI_ERR_TYPE, "datatype has over 2^64 bytes in \"%s\"", datarep->name);
    }
    return MPI_SUCCESS;
}

/* Layouts. A type is built again from its recipe, with plain bytes for each predefined type. So
 * what counts in items is scaled, what counts in bytes is not, and nothing is aligned. */

static void free_image(struct opal_datatype *layout)
{
    free(opal_container_of(layout, struct ompi_datatype, layout));
}

static int make_image(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                      struct ompi_datatype **image);

static int rebuild(const struct ompi_datarep *datarep, const struct ompi_recipe *original,
                   struct opal_datatype *layout)
{
    struct ompi_recipe recipe = *original;
    recipe.types = calloc(recipe.type_count + 1, sizeof(void *));
    int error = recipe.types ? MPI_SUCCESS : ompi_no_memory();
    for (size_t i = 0; !error && i < recipe.type_count; i++) {
        if (i > 0 && original->types[i] == original->types[i - 1]) {
            recipe.types[i] = recipe.types[i - 1];
            opal_datatype_retain(&recipe.types[i]->layout);
        } else {
            error = make_image(datarep, original->types[i], &recipe.types[i]);
        }
    }
    if (!error)
        error = ompi_recipe_build(&recipe, layout);
    for (size_t i = 0; recipe.types && recipe.types[i]; i++)
        opal_datatype_release(&recipe.types[i]->layout);
    free(recipe.types);
    return error;
}

/* An image has nothing but its layout. */
static int make_image(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                      struct ompi_datatype **image)
{
    struct ompi_datatype *made = calloc(1, sizeof *made);
    if (!made)
        return ompi_no_memory();
    opal_datatype_init(&made->layout, free_image);
    size_t size = 0;
    int error = type->layout.is_predefined ? ompi_datarep_size(datarep, type, &size)
                                           : rebuild(datarep, type->recipe, &made->layout);
    if (!error)
        error = ompi_error_of(
            opal_datatype_append(&made->layout, opal_datatype_of(OPAL_BYTE), 0, size, 1));
    if (error) {
        opal_datatype_release_derived(&made->layout);
        return error;
    }
    opal_datatype_commit(&made->layout);
    *image = made;
    return MPI_SUCCESS;
}

int ompi_datarep_layout(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                        const struct opal_datatype **layout)
{
    if (datarep->kind == OMPI_NATIVE) {
        *layout = &type->layout;
        opal_datatype_retain(*layout);
        return MPI_SUCCESS;
    }
    struct ompi_datatype *image;
    OMPI_TRY(make_image(datarep, type, &image));
    *layout = &image->layout;
    return MPI_SUCCESS;
}

/* Converting */

/* Adds the elements that lie whole within the first `length` bytes of an item, as a file has it. */
static int count_elements(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                          size_t length, size_t *elements)
{
    const struct ompi_datatype *part;
    size_t count, size;
    for (size_t i = 0; length > 0 && (part = ompi_datatype_part(type, i, &count)); i++) {
        OMPI_TRY(ompi_datarep_size(datarep, part, &size));
        const size_t whole = size ? opal_min(count, length / size) : count;
        *elements += whole * part->elements;
        length -= whole * size;
        if (whole < count)
            return count_elements(datarep, part, length, elements);
    }
    return MPI_SUCCESS;
}

/* Each call starts at an item, since only there do we know the place in the file's bytes. */
static int call_converter(const struct ompi_conversion *conversion, enum io_direction direction,
                          size_t elements)
{
    const struct ompi_datarep *datarep = conversion->datarep;
    const struct ompi_conversion_callback *converter = &datarep->converters[direction];
    const size_t per_item = conversion->type->elements;
    const size_t per_call = (size_t)converter->count_max / per_item * per_item;
    OMPI_REQUIRE(per_call > 0, MPI_ERR_VALUE_TOO_LARGE,
                 "datatype has too many elements for \"%s\"; use MPI_Register_datarep_c",
                 datarep->name);
    int code = MPI_SUCCESS;
    ompi_leave();
    for (size_t done = 0; done < elements && code == MPI_SUCCESS; done += per_call)
        code = converter->function(converter->context, conversion->base, conversion->type->handle,
                                   (MPI_Count)opal_min(elements - done, per_call),
                                   conversion->bytes + done / per_item * conversion->item_size,
                                   (MPI_Offset)done, datarep->state);
    ompi_enter();
    OMPI_REQUIRE(code == MPI_SUCCESS, MPI_ERR_CONVERSION, "the %s function of \"%s\" returned %d",
                 direction == IO_READ ? "read" : "write", datarep->name, code);
    return MPI_SUCCESS;
}

int ompi_datarep_convert(const struct ompi_conversion *conversion, enum io_direction direction,
                         size_t *native_bytes)
{
    const struct ompi_datatype *type = conversion->type;
    *native_bytes = 0;
    if (conversion->length == 0)
        return MPI_SUCCESS;
    size_t elements = conversion->length / conversion->item_size * type->elements;
    OMPI_TRY(count_elements(conversion->datarep, type, conversion->length % conversion->item_size,
                            &elements));
    *native_bytes = (size_t)ompi_datatype_bytes_of(type, (MPI_Count)elements);
    if (conversion->datarep->kind == OMPI_REGISTERED)
        return call_converter(conversion, direction, elements);
    ompi_leave();
    if (direction == IO_WRITE)
        ompi_external32_pack(conversion->base, type, *native_bytes, conversion->bytes);
    else
        ompi_external32_unpack(conversion->base, type, *native_bytes, conversion->bytes);
    ompi_enter();
    return MPI_SUCCESS;
}
