/* Views, and the two pointers into them. */
#include "ompi/core/text.h"
#include "ompi/file/file.h"

struct ompi_view ompi_view_of_bytes(void)
{
    struct ompi_datatype *byte = ompi_datatype_find(MPI_BYTE);
    return (struct ompi_view){.etype = byte,
                              .filetype = byte,
                              .datarep = ompi_datarep_find("native"),
                              .layout = &byte->layout,
                              .unit = 1,
                              .stream = io_view_of(0, &byte->layout)};
}

void ompi_view_release(struct ompi_view *view)
{
    opal_datatype_release(&view->etype->layout);
    opal_datatype_release(&view->filetype->layout);
    opal_datatype_release(view->layout);
}

int ompi_view_locate(const struct ompi_view *view, MPI_Offset offset, size_t length,
                     size_t *position)
{
    OMPI_REQUIRE_NATURAL(offset, MPI_ERR_ARG);
    OMPI_REQUIRE(length == 0 || view->layout->size > 0, MPI_ERR_TYPE,
                 "the view's filetype is empty");
    OMPI_REQUIRE(!__builtin_mul_overflow(offset, view->unit, position) &&
                     io_view_holds(&view->stream, *position, length),
                 MPI_ERR_ARG, "%zu bytes at offset %lld of the view reach beyond 2^63 bytes",
                 length, (long long)offset);
    return MPI_SUCCESS;
}

static int find_byte(const struct ompi_view *view, MPI_Offset offset, MPI_Offset *disp)
{
    size_t position;
    const bool is_empty = view->layout->size == 0;
    OMPI_TRY(ompi_view_locate(view, offset, !is_empty, &position));
    *disp = is_empty ? view->disp : io_view_offset(&view->stream, position);
    return MPI_SUCCESS;
}

int ompi_file_get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(disp);
    return find_byte(&file->view, offset, disp);
}

static int get_shared_pointer(struct ompi_file *file, MPI_Offset *offset)
{
    int64_t value = 0;
    const struct io_fault fault = io_pointer_add(file->io, 0, &value);
    *offset = value;
    return ompi_file_error(file->name, "get the shared pointer of", fault);
}

/* Setting a view */

static int resolve_committed(MPI_Datatype handle, const char *name, struct ompi_datatype **type)
{
    OMPI_TRY(ompi_datatype_resolve(handle, name, type));
    OMPI_REQUIRE((*type)->is_committed, MPI_ERR_TYPE,
                 "%s is not committed; call MPI_Type_commit first", name);
    return MPI_SUCCESS;
}

static int check_layout(const struct ompi_view *view)
{
    const struct opal_datatype *layout = view->layout;
    int64_t first;
    if (layout->size == 0)
        return MPI_SUCCESS;
    OMPI_REQUIRE(view->unit > 0 && layout->size % view->unit == 0, MPI_ERR_TYPE,
                 "filetype has %zu bytes, which is no whole number of etypes of %zu", layout->size,
                 view->unit);
    OMPI_REQUIRE(layout->extent >= 0, MPI_ERR_TYPE, "filetype has a negative extent");
    OMPI_REQUIRE(!__builtin_add_overflow(view->disp, layout->true_lb, &first) && first >= 0,
                 MPI_ERR_IO, "filetype starts %td bytes from disp, which is outside any file",
                 layout->true_lb);
    return MPI_SUCCESS;
}

/* `view` starts as one of bytes, and has to be released whatever the result. */
static int make_view(struct ompi_view *view, MPI_Datatype etype, MPI_Datatype filetype,
                     const char *datarep)
{
    struct ompi_datatype *element, *pattern;
    OMPI_REQUIRE(view->disp >= 0, MPI_ERR_ARG, "disp is %lld; it must not be negative",
                 (long long)view->disp);
    OMPI_TRY(resolve_committed(etype, "etype", &element));
    OMPI_TRY(resolve_committed(filetype, "filetype", &pattern));
    OMPI_REQUIRE_POINTER(datarep);
    view->etype = element;
    view->filetype = pattern;
    opal_datatype_retain(&element->layout);
    opal_datatype_retain(&pattern->layout);
    view->datarep = ompi_datarep_find(datarep);
    OMPI_REQUIRE(
        view->datarep, MPI_ERR_UNSUPPORTED_DATAREP,
        "datarep is \"%.128s\"; it must be \"native\", \"internal\", \"external32\" or one "
        "that was registered",
        datarep);
    OMPI_TRY(ompi_datarep_size(view->datarep, element, &view->unit));
    OMPI_TRY(ompi_datarep_layout(view->datarep, pattern, &view->layout));
    OMPI_TRY(check_layout(view));
    view->stream = io_view_of(view->disp, view->layout);
    return MPI_SUCCESS;
}

/* The standard names no class for these. Programs know ROMIO's. */
static int check_order(const struct ompi_file *file, const struct io_view *stream)
{
    OMPI_REQUIRE(!stream->goes_back, MPI_ERR_IO,
                 "filetype's displacements decrease; sort them, and reorder the data with the "
                 "datatype of the access");
    OMPI_REQUIRE(stream->is_ascending || file->amode & MPI_MODE_RDONLY, MPI_ERR_IO,
                 "filetype's pieces overlap or interleave, which needs MPI_MODE_RDONLY");
    return MPI_SUCCESS;
}

/* The standard has a sequential file's view start at the shared pointer, but we accept any. */
static int choose_displacement(struct ompi_file *file, MPI_Offset disp, MPI_Offset *chosen)
{
    *chosen = disp;
    if (!(file->amode & MPI_MODE_SEQUENTIAL))
        return MPI_SUCCESS;
    MPI_Offset pointer;
    OMPI_TRY(ompi_file_agree(file, "set the view of", MPI_SUCCESS, 0));
    if (disp != MPI_DISPLACEMENT_CURRENT)
        return MPI_SUCCESS;
    OMPI_TRY(get_shared_pointer(file, &pointer));
    return find_byte(&file->view, pointer, chosen);
}

int ompi_file_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                       const char *datarep, MPI_Info info)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    struct ompi_view view = ompi_view_of_bytes();
    int error = choose_displacement(file, disp, &view.disp);
    if (!error)
        error = make_view(&view, etype, filetype, datarep);
    if (!error)
        error = check_order(file, &view.stream);
    if (!error)
        error = ompi_file_take_hints(file, info);
    error = ompi_file_agree(file, "set the view of", error, 0);
    if (error) {
        ompi_view_release(&view);
        return error;
    }
    ompi_view_release(&file->view);
    file->view = view;
    file->pointer = 0;
    struct io_fault fault = io_file_set_hints(file->io, ompi_file_io_hints(file));
    if (!fault.cause)
        fault = io_pointer_set(file->io, 0);
    return ompi_file_error(file->name, "set the view of", fault);
}

/* The program frees a derived type, so it gets a reference of its own. */
static MPI_Datatype publish(struct ompi_datatype *type)
{
    opal_datatype_retain(&type->layout);
    type->user_references += !type->layout.is_predefined;
    return type->handle;
}

int ompi_file_get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
                       char *datarep)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(disp);
    OMPI_REQUIRE_POINTER(etype);
    OMPI_REQUIRE_POINTER(filetype);
    OMPI_REQUIRE_POINTER(datarep);
    *disp = file->view.disp;
    *etype = publish(file->view.etype);
    *filetype = publish(file->view.filetype);
    ompi_copy_text(datarep, MPI_MAX_DATAREP_STRING, file->view.datarep->name);
    return MPI_SUCCESS;
}

int ompi_file_get_type_extent(MPI_File fh, MPI_Datatype datatype, MPI_Count *extent)
{
    struct ompi_file *file;
    struct ompi_datatype *type;
    const struct opal_datatype *layout;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_POINTER(extent);
    OMPI_TRY(ompi_datarep_layout(file->view.datarep, type, &layout));
    *extent = layout->extent;
    opal_datatype_release(layout);
    return MPI_SUCCESS;
}

/* Pointers */

/* `*pointer` goes from the present value to the one that a seek asks for. */
static int move_pointer(struct ompi_file *file, MPI_Offset offset, int whence, MPI_Offset *pointer)
{
    OMPI_TRY(ompi_file_require_seekable(file));
    OMPI_REQUIRE(whence == MPI_SEEK_SET || whence == MPI_SEEK_CUR || whence == MPI_SEEK_END,
                 MPI_ERR_ARG, "whence is %d; it must be one of MPI_SEEK_*", whence);
    MPI_Offset origin = whence == MPI_SEEK_CUR ? *pointer : 0, target;
    if (whence == MPI_SEEK_END) {
        int64_t size;
        OMPI_TRY(ompi_file_error(file->name, "measure", io_file_size(file->io, &size)));
        origin = (MPI_Offset)io_view_units_before(&file->view.stream, file->view.unit, size);
    }
    OMPI_REQUIRE(!__builtin_add_overflow(origin, offset, &target) && target >= 0, MPI_ERR_ARG,
                 "offset is %lld, which leads from %lld to outside the view", (long long)offset,
                 (long long)origin);
    *pointer = target;
    return MPI_SUCCESS;
}

int ompi_file_seek(MPI_File fh, MPI_Offset offset, int whence)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    return move_pointer(file, offset, whence, &file->pointer);
}

int ompi_file_get_position(MPI_File fh, MPI_Offset *offset)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(offset);
    OMPI_TRY(ompi_file_require_seekable(file));
    *offset = file->pointer;
    return MPI_SUCCESS;
}

/* Rank 0 works it out, once all ranks have made their earlier accesses. */
int ompi_file_seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_TRY(ompi_file_agree(file, "seek in", ompi_file_require_seekable(file), offset));
    MPI_Offset pointer = 0;
    int error = MPI_SUCCESS;
    if (file->io->team->rank == 0) {
        error = get_shared_pointer(file, &pointer);
        if (!error)
            error = move_pointer(file, offset, whence, &pointer);
    }
    OMPI_TRY(ompi_file_agree(file, "seek in", error, whence));
    return ompi_file_error(file->name, "seek in", io_pointer_set(file->io, pointer));
}

int ompi_file_get_position_shared(MPI_File fh, MPI_Offset *offset)
{
    struct ompi_file *file;
    OMPI_TRY(ompi_file_resolve(fh, &file));
    OMPI_REQUIRE_POINTER(offset);
    return get_shared_pointer(file, offset);
}
