/* For the test programs of MPI-IO, which work in the current directory. */
#ifndef TEST_IO_FILES_H
#define TEST_IO_FILES_H

#include "test/mpi/seeded.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define OK(call) check_success(call, #call, __LINE__)
#define IGNORE MPI_STATUS_IGNORE

enum { KIB = 1024, MIB = 1024 * KIB };

static inline void check_success(int error, const char *call, int line)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error == MPI_SUCCESS)
        return;
    MPI_Error_string(error, text, &(int){0});
    fprintf(stderr, "rank %d: %s\n", me, text);
    check_that(false, call, line);
}

static inline MPI_File open_file(MPI_Comm comm, const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file));
    return file;
}

/* A new file, which goes when it is closed. */
static inline MPI_File scratch_file(const char *name)
{
    MPI_Barrier(WORLD);
    return open_file(WORLD, name,
                     MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
}

/* Every rank then sees what every rank has written. */
static inline void synchronize(MPI_File file)
{
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(file));
}

/* Takes the type over. */
static inline void view_bytes(MPI_File file, MPI_Offset displacement, MPI_Datatype type)
{
    MPI_Type_commit(&type);
    OK(MPI_File_set_view(file, displacement, MPI_BYTE, type, "native", MPI_INFO_NULL));
    MPI_Type_free(&type);
}

/* The view has `piece` bytes in every `stride`. */
static inline void view_pieces(MPI_File file, MPI_Offset displacement, int piece, MPI_Aint stride)
{
    MPI_Datatype bytes, spaced;
    MPI_Type_contiguous(piece, MPI_BYTE, &bytes);
    MPI_Type_create_resized(bytes, 0, stride, &spaced);
    MPI_Type_free(&bytes);
    view_bytes(file, displacement, spaced);
}

/* Pieces go to the ranks in turn. */
static inline void view_dealt(MPI_File file, int piece)
{
    view_pieces(file, (MPI_Offset)me * piece, piece, (MPI_Aint)ranks * piece);
}

/* What tests put at a place in a file. It is never 0, as a hole is. */
static inline unsigned char byte_at(size_t place, int round)
{
    return (unsigned char)(1 + (place + place / 251 + (size_t)round * 17) % 255);
}

/* The bytes that belong in a view_pieces. */
static inline unsigned char *pieces_from(size_t displacement, size_t piece, size_t stride,
                                         size_t bytes, int round)
{
    unsigned char *data = allocate(bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        data[i] = byte_at(displacement + i / piece * stride + i % piece, round);
    return data;
}

static inline unsigned char *dealt_bytes(size_t piece, size_t bytes, int round)
{
    return pieces_from((size_t)me * piece, piece, (size_t)ranks * piece, bytes, round);
}

/* Without the library: the file has this length, and byte_at throughout. */
static inline void check_contents(const char *name, size_t length, int round)
{
    FILE *stream = fopen(name, "rb");
    CHECK(stream != NULL);
    posix_fadvise(fileno(stream), 0, 0, POSIX_FADV_DONTNEED); /* on NFS cached pages may be stale */
    size_t place = 0;
    for (int byte; (byte = getc_unlocked(stream)) != EOF; place++)
        if (byte != byte_at(place, round)) {
            fprintf(stderr, "byte %zu of %s is %#x in round %d\n", place, name, byte, round);
            CHECK(byte == byte_at(place, round));
        }
    CHECK(place == length);
    fclose(stream);
}

/* Between two rounds of writing. */
static inline void check_file(MPI_File file, const char *name, size_t length, int round)
{
    synchronize(file);
    if (me == round % ranks)
        check_contents(name, length, round);
    MPI_Barrier(WORLD);
}

static inline void fill_file(MPI_File file, int length)
{
    unsigned char *data = pieces_from(0, 1, 1, (size_t)length, 0);
    OK(MPI_File_write_at_all(file, 0, data, me == 0 ? length : 0, MPI_BYTE, IGNORE));
    synchronize(file);
    free(data);
}

static inline MPI_Offset size_of_file(MPI_File file)
{
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    return size;
}

static inline MPI_Offset position_in(MPI_File file)
{
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    return position;
}

static inline bool exists(const char *name)
{
    return access(name, F_OK) == 0;
}

#endif
