/* Opening and closing files, what a handle remembers, and the classes of errors. */
#include "test/io/files.h"

#include <dirent.h>
#include <limits.h>

static int open_error(const char *name, int mode)
{
    MPI_File file = MPI_FILE_NULL;
    const int error = MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return error;
}

static void open_errors(void)
{
    char long_name[NAME_MAX + 2] = {0}, text[MPI_MAX_ERROR_STRING];
    memset(long_name, 'x', NAME_MAX + 1);
    CHECK(me != 0 || symlink("loop", "loop") == 0);
    MPI_File file = scratch_file("present");
    const int create = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    const int error = open_error("absent", MPI_MODE_RDONLY);
    FAILS(MPI_ERR_NO_SUCH_FILE, error);
    MPI_Error_string(error, text, &(int){0});
    CHECK(strstr(text, "absent") && strstr(text, "rank ") && strstr(text, "No such file"));
    FAILS(MPI_ERR_NO_SUCH_FILE, open_error("absent/file", create));
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_delete("absent", MPI_INFO_NULL));
    FAILS(MPI_ERR_FILE_EXISTS, open_error("present", create | MPI_MODE_EXCL));
    FAILS(MPI_ERR_BAD_FILE, open_error("present/file", create));
    FAILS(MPI_ERR_BAD_FILE, open_error(long_name, create));
    FAILS(MPI_ERR_BAD_FILE, open_error("loop", MPI_MODE_RDONLY));
    FAILS(MPI_ERR_BAD_FILE, open_error(".", MPI_MODE_RDWR));
    FAILS(MPI_ERR_BAD_FILE, open_error(".", MPI_MODE_RDONLY));
    FAILS(MPI_ERR_AMODE, open_error("new", MPI_MODE_CREATE));
    FAILS(MPI_ERR_AMODE, open_error("new", MPI_MODE_CREATE | MPI_MODE_RDONLY));
    FAILS(MPI_ERR_AMODE, open_error("new", create | MPI_MODE_RDWR));
    FAILS(MPI_ERR_AMODE, open_error("present", MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL));
    CHECK(!exists("new") && exists("present"));
    if (ranks > 1) {
        FAILS(MPI_ERR_NO_SUCH_FILE, open_error(me == 1 ? "absent" : "present", MPI_MODE_RDONLY));
        FAILS(MPI_ERR_NOT_SAME, open_error("present", me ? MPI_MODE_RDONLY : MPI_MODE_RDWR));
    }
    OK(MPI_File_close(&file));
    CHECK(me != 0 || unlink("loop") == 0);
}

static void one_rank_errs(void)
{
    const int create = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    const bool errs = me == ranks - 1;
    MPI_Info info = errs ? (MPI_Info)WORLD : MPI_INFO_NULL;
    MPI_File file;
    FAILS(MPI_ERR_NOT_SAME, open_error("new", create | (errs ? MPI_MODE_APPEND : 0)));
    FAILS(MPI_ERR_NOT_SAME, open_error("new", create | (errs ? MPI_MODE_SEQUENTIAL : 0)));
    FAILS(errs ? MPI_ERR_AMODE : MPI_ERR_ARG, open_error("new", errs ? MPI_MODE_CREATE : create));
    FAILS(MPI_ERR_ARG, open_error(errs ? NULL : "new", create));
    FAILS(MPI_ERR_ARG, MPI_File_open(WORLD, "new", create, MPI_INFO_NULL, errs ? NULL : &file));
    FAILS(errs ? MPI_ERR_INFO : MPI_ERR_ARG, MPI_File_open(WORLD, "new", create, info, &file));
    CHECK(!exists("new"));
    file = scratch_file("hinted");
    FAILS(errs ? MPI_ERR_INFO : MPI_ERR_ARG, MPI_File_set_info(file, info));
    OK(MPI_File_close(&file));
}

/* For a user whom permissions bind. A file that may only be written still takes strided writes. */
static void permissions(void)
{
    enum { BYTES = 1000 };
    CHECK(me != 0 || close(creat("blind", S_IWUSR)) == 0);
    MPI_Barrier(WORLD);
    FAILS(MPI_ERR_ACCESS, open_error("blind", MPI_MODE_RDONLY));
    MPI_File file = open_file(WORLD, "blind", MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE);
    unsigned char *data = dealt_bytes(10, BYTES, 0);
    view_dealt(file, 10);
    OK(MPI_File_write(file, data, BYTES / 2, MPI_BYTE, IGNORE));
    OK(MPI_File_write_all(file, data + BYTES / 2, BYTES / 2, MPI_BYTE, IGNORE));
    CHECK(chmod("blind", S_IRUSR) == 0);
    check_file(file, "blind", (size_t)ranks * BYTES, 0);
    FAILS(MPI_ERR_ACCESS, open_error("blind", MPI_MODE_RDWR));
    OK(MPI_File_close(&file));
    free(data);
}

static void read_only_disk(void)
{
    FAILS(MPI_ERR_READ_ONLY, open_error("new", MPI_MODE_CREATE | MPI_MODE_WRONLY));
}

/* None of them changes the file or moves a pointer. */
static int view_two_blocks(MPI_File file, int first, int second)
{
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 2, (const int[]){first, second}, MPI_INT, &type);
    MPI_Type_commit(&type);
    const int error = MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
    return error;
}

static void bad_calls(void)
{
    int data[4] = {0};
    MPI_Datatype before_start, uncommitted;
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){-1, 0}, MPI_INT, &before_start);
    MPI_Type_commit(&before_start);
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_File file = scratch_file("kept");
    fill_file(file, 100);
    FAILS(MPI_ERR_FILE, MPI_File_write(MPI_FILE_NULL, data, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_IO, MPI_File_set_view(file, 0, MPI_INT, before_start, "native", MPI_INFO_NULL));
    MPI_File reader = open_file(WORLD, "kept", MPI_MODE_RDONLY);
    FAILS(MPI_ERR_IO, view_two_blocks(file, 3, 0));
    FAILS(MPI_ERR_IO, view_two_blocks(reader, 3, 0));
    FAILS(MPI_ERR_IO, view_two_blocks(file, 0, 1));
    OK(view_two_blocks(reader, 0, 1));
    OK(MPI_File_close(&reader));
    FAILS(MPI_ERR_ARG, MPI_File_set_view(file, -5, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP,
          MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unheard of", MPI_INFO_NULL));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_COUNT, MPI_File_write(file, data, -1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_TYPE, MPI_File_write(file, data, 1, MPI_DATATYPE_NULL, IGNORE));
    FAILS(MPI_ERR_TYPE, MPI_File_write(file, data, 1, uncommitted, IGNORE));
    CHECK(MPI_File_write(file, data, 3, MPI_BYTE, IGNORE) != MPI_SUCCESS);
    FAILS(MPI_ERR_ARG, MPI_File_write_at(file, -1, data, 1, MPI_INT, IGNORE));
    CHECK(MPI_File_write_at(file, (MPI_Offset)1 << 62, data, 1, MPI_INT, IGNORE) != MPI_SUCCESS);
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_CUR));
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, 0, -77));
    FAILS(MPI_ERR_ARG, MPI_File_set_size(file, -1));
    CHECK(MPI_File_write_all_end(file, data, IGNORE) != MPI_SUCCESS);
    CHECK(position_in(file) == 0);
    OK(MPI_File_read_all_begin(file, data, 1, MPI_INT));
    CHECK(MPI_File_write_all_begin(file, data, 1, MPI_INT) != MPI_SUCCESS);
    OK(MPI_File_read_all_end(file, data, IGNORE));

    MPI_File other = open_file(WORLD, "kept", MPI_MODE_RDONLY);
    FAILS(MPI_ERR_READ_ONLY, MPI_File_write_all(other, data, 1, MPI_INT, IGNORE));
    CHECK(MPI_File_set_size(other, 0) != MPI_SUCCESS);
    MPI_File_close(&other);
    other = open_file(WORLD, "kept", MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    FAILS(MPI_ERR_ACCESS, MPI_File_read_shared(other, data, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write_at(other, 0, data, 1, MPI_INT, IGNORE));
    MPI_File_close(&other);
    check_file(file, "kept", 100, 0);
    MPI_File_close(&file);
    MPI_Type_free(&uncommitted);
    MPI_Type_free(&before_start);
}

static bool says(int error, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    return strstr(text, words);
}

static void causes(void)
{
    MPI_File file = scratch_file("explained");
    CHECK(says(open_error("new", MPI_MODE_CREATE), "exactly one of MPI_MODE_RDONLY"));
    CHECK(says(view_two_blocks(file, 3, 0), "displacements decrease"));
    const int error = MPI_File_seek(file, 0, -77);
    OK(MPI_File_call_errhandler(file, error));
    CHECK(says(error, "whence is -77"));
    return_errors();
    CHECK(MPI_Comm_rank(WORLD, NULL) == error && !says(error, "whence"));
    OK(MPI_File_close(&file));
}

static int handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's signature */
static void note_error(MPI_File *file, int *error, ...)
{
    CHECK(handled == MPI_SUCCESS && (*file == MPI_FILE_NULL) == (class_of(*error) != MPI_ERR_ARG));
    handled = class_of(*error);
}

static void handlers(void)
{
    MPI_Errhandler first, own;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &first));
    CHECK(first == MPI_ERRORS_RETURN);
    OK(MPI_File_create_errhandler(note_error, &own));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, own));
    MPI_Errhandler_free(&own);
    FAILS(MPI_ERR_NO_SUCH_FILE, open_error("absent", MPI_MODE_RDONLY));
    CHECK(handled == MPI_ERR_NO_SUCH_FILE);
    MPI_File file = scratch_file("handled");
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, first));
    handled = MPI_SUCCESS;
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_SET));
    CHECK(handled == MPI_ERR_ARG);
    handled = MPI_SUCCESS;
    OK(MPI_File_call_errhandler(file, MPI_ERR_ARG));
    CHECK(handled == MPI_ERR_ARG);
    OK(MPI_File_close(&file));
}

static void fatal(void)
{
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
    open_error("absent", MPI_MODE_RDONLY);
}

/* The file outlives the communicator, the info and the types that it was given. */
static void remembers(void)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Comm backwards;
    MPI_Info info;
    MPI_File file;
    MPI_Comm_split(WORLD, 0, -me, &backwards);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "1048576");
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_Info_set(info, "file_perm", "0640");
    MPI_Info_set(info, "striping_unit", "many");
    MPI_Info_set(info, "nobody_knows", "this");
    umask(022);
    OK(MPI_File_open(backwards, "remembered", mode, info, &file));
    MPI_Info_free(&info);
    MPI_Comm_free(&backwards);

    struct stat facts;
    CHECK(stat("remembered", &facts) == 0 && (facts.st_mode & 0777) == 0640);
    OK(MPI_File_get_info(file, &info));
    CHECK(info_holds(info, "cb_buffer_size", "1048576") && info_holds(info, "cb_nodes", "1"));
    CHECK(info_holds(info, "filename", "remembered") && info_holds(info, "nobody_knows", NULL));
    CHECK(!info_holds(info, "striping_unit", "many"));
    MPI_Info_set(info, "cb_buffer_size", "2097152");
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
    OK(MPI_File_get_info(file, &info));
    CHECK(info_holds(info, "cb_buffer_size", "2097152"));
    MPI_Info_free(&info);

    int found;
    MPI_Group group;
    OK(MPI_File_get_amode(file, &found));
    CHECK(found == mode);
    OK(MPI_File_get_atomicity(file, &found));
    CHECK(!found);
    OK(MPI_File_get_group(file, &group));
    MPI_Group_rank(group, &found);
    CHECK(found == ranks - 1 - me);
    MPI_Group_free(&group);
    OK(MPI_File_write_ordered(file, &me, 1, MPI_INT, IGNORE));
    synchronize(file);
    OK(MPI_File_read(file, &found, 1, MPI_INT, IGNORE));
    CHECK(found == ranks - 1);

    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    MPI_Aint lower, extent;
    char representation[MPI_MAX_DATAREP_STRING];
    view_pieces(file, 5 + me, 3, 11);
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    OK(MPI_File_close(&file));
    MPI_Type_get_extent(filetype, &lower, &extent);
    CHECK(displacement == 5 + me && etype == MPI_BYTE && extent == 11);
    CHECK(strcmp(representation, "native") == 0 && file == MPI_FILE_NULL);
    MPI_Type_free(&filetype);
}

static void appends(void)
{
    const int mode = MPI_MODE_WRONLY | MPI_MODE_APPEND;
    MPI_File first = scratch_file("appended");
    fill_file(first, 100);
    unsigned char *data = pieces_from(0, 1, 1, 100 + 2 * (size_t)ranks, 0);
    MPI_File file = open_file(WORLD, "appended", mode);
    CHECK(position_in(file) == 100);
    OK(MPI_File_write_at(file, me, data + me, 1, MPI_BYTE, IGNORE));
    OK(MPI_File_write_ordered(file, data + 100 + me, 1, MPI_BYTE, IGNORE));
    OK(MPI_File_close(&file));
    MPI_Barrier(WORLD);
    file = open_file(WORLD, "appended", mode | MPI_MODE_SEQUENTIAL);
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_BYTE, MPI_BYTE, "internal",
                         MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, data + 100 + ranks + me, 1, MPI_BYTE, IGNORE));
    OK(MPI_File_close(&file));
    check_file(first, "appended", 100 + 2 * (size_t)ranks, 0);
    OK(MPI_File_close(&first));
    free(data);
}

/* Deleting on close takes the file that was opened, even from another directory. */
static void deletes_its_own(void)
{
    CHECK(me != 0 || (mkdir("inner", 0700) == 0 && close(creat("inner/doomed", 0600)) == 0));
    MPI_File file = scratch_file("doomed");
    CHECK(chdir("inner") == 0);
    OK(MPI_File_close(&file));
    CHECK(exists("doomed") && !exists("../doomed") && chdir("..") == 0);
    MPI_Barrier(WORLD);
    CHECK(me != 0 || (unlink("inner/doomed") == 0 && rmdir("inner") == 0));
}

/* A struct is stored without its padding, each field big-endian and of the standard's size. */
static void external_struct(void)
{
    static const unsigned char stored[] = {'w', 0xc0, 4, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xfe};
    struct record {
        char letter;
        double real;
        long whole;
    } records[2] = {{'w', -2.5, -2}, {'w', -2.5, -2}}, back[2];
    const MPI_Aint fields[] = {0, offsetof(struct record, real), offsetof(struct record, whole)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, fields,
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_LONG}, &type);
    MPI_Type_commit(&type);
    MPI_File file = scratch_file("external");
    MPI_Status status;
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, records, 2, type, &status));
    CHECK(count_in(&status, type) == 2);
    synchronize(file);
    CHECK(size_of_file(file) == 2 * (MPI_Offset)sizeof stored * ranks);
    unsigned char bytes[sizeof stored];
    OK(MPI_File_read(file, bytes, sizeof bytes, MPI_BYTE, IGNORE));
    CHECK(memcmp(bytes, stored, sizeof stored) == 0);
    OK(MPI_File_read_at_all(file, 0, back, 2, type, IGNORE));
    CHECK(back[1].letter == 'w' && back[1].real == -2.5 && back[1].whole == -2);
    MPI_Type_free(&type);
    OK(MPI_File_close(&file));
}

static int entries_in(const char *path)
{
    DIR *directory = opendir(path);
    CHECK(directory != NULL);
    int count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void use_a_file(void)
{
    static unsigned char data[64 * KIB];
    MPI_Request request;
    MPI_File file = scratch_file("again");
    OK(MPI_File_write_shared(file, data, 1, MPI_BYTE, IGNORE));
    view_dealt(file, 64);
    OK(MPI_File_iwrite_all(file, data, sizeof data, MPI_BYTE, &request));
    OK(MPI_Wait(&request, IGNORE));
    OK(MPI_File_close(&file));
    FAILS(MPI_ERR_NO_SUCH_FILE, open_error("again", MPI_MODE_RDONLY));
}

/* A connection or a thread may still come late; one for each file may not. */
static void leaves_nothing(void)
{
    enum { FILES = 40 };
    use_a_file();
    const int before = entries_in("/proc/self/fd") + entries_in("/proc/self/task");
    for (int i = 0; i < FILES; i++)
        use_a_file();
    CHECK(entries_in("/proc/self/fd") + entries_in("/proc/self/task") < before + FILES / 2);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"open_errors", open_errors},
                                             {"permissions", permissions},
                                             {"read_only_disk", read_only_disk},
                                             {"one_rank_errs", one_rank_errs},
                                             {"bad_calls", bad_calls},
                                             {"causes", causes},
                                             {"handlers", handlers},
                                             {"fatal", fatal},
                                             {"remembers", remembers},
                                             {"appends", appends},
                                             {"deletes_its_own", deletes_its_own},
                                             {"external_struct", external_struct},
                                             {"leaves_nothing", leaves_nothing},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
