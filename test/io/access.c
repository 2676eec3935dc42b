/* Accesses that have corrupted or lost data in other libraries, and ranks that race in one file. */
#include "test/io/files.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/resource.h>

/* Between emulated machines, each piece takes milliseconds. */
static int rounds(int usual, int least)
{
    return getenv("FEW_ROUNDS") ? least : usual;
}

/* Of every four short pieces, one comes from a collective call, one from a strided independent
 * call, one from single calls on another handle, and one from pwrite, all at once. A writer that
 * reads a span and writes it back would undo another's work. */
static void mixed_writers(void)
{
    enum { PIECE = 24, PIECES = 150, BYTES = PIECE * PIECES };
    const size_t stride = 4 * (size_t)ranks * PIECE, first = 4 * (size_t)me * PIECE;
    MPI_File together = scratch_file("mixed");
    MPI_File strided = open_file(MPI_COMM_SELF, "mixed", MPI_MODE_WRONLY);
    MPI_File singly = open_file(MPI_COMM_SELF, "mixed", MPI_MODE_WRONLY);
    const int plain = open("mixed", O_WRONLY | O_CLOEXEC);
    view_pieces(together, (MPI_Offset)first, PIECE, (MPI_Aint)stride);
    view_pieces(strided, (MPI_Offset)first + PIECE, PIECE, (MPI_Aint)stride);
    for (int round = 0; round < rounds(8, 1); round++) {
        unsigned char *data[4];
        for (size_t i = 0; i < 4; i++)
            data[i] = pieces_from(first + i * PIECE, PIECE, stride, BYTES, round);
        MPI_Request requests[2];
        OK(MPI_File_iwrite_at_all(together, 0, data[0], BYTES, MPI_BYTE, &requests[0]));
        OK(MPI_File_iwrite_at(strided, 0, data[1], BYTES, MPI_BYTE, &requests[1]));
        for (size_t i = 0; i < PIECES; i++) {
            const MPI_Offset at = (MPI_Offset)(first + i * stride + 2 * (size_t)PIECE);
            OK(MPI_File_write_at(singly, at, data[2] + i * PIECE, PIECE, MPI_BYTE, IGNORE));
            CHECK(pwrite(plain, data[3] + i * PIECE, PIECE, at + PIECE) == PIECE);
            OK(MPI_Testall(2, requests, &(int){0}, MPI_STATUSES_IGNORE));
        }
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        OK(MPI_File_sync(strided));
        OK(MPI_File_sync(singly));
        CHECK(fsync(plain) == 0);
        check_file(together, "mixed", stride * PIECES, round);
        for (int i = 0; i < 4; i++)
            free(data[i]);
    }
    close(plain);
    OK(MPI_File_close(&singly));
    OK(MPI_File_close(&strided));
    MPI_Barrier(WORLD);
    OK(MPI_File_close(&together));
}

/* Each rank has read the whole file, and so may have it in a cache, before all write into the same
 * pages. */
static void shared_pages(void)
{
    enum { PIECE = 100, BYTES = 200 * PIECE };
    const int length = ranks * BYTES;
    MPI_File file = scratch_file("pages"), reader = open_file(WORLD, "pages", MPI_MODE_RDONLY);
    unsigned char *whole = allocate((size_t)length);
    for (int round = 0; round < rounds(6, 3); round++) {
        unsigned char *data = dealt_bytes(PIECE, BYTES, round);
        view_dealt(file, PIECE);
        if (round % 2)
            OK(MPI_File_write_all(file, data, BYTES, MPI_BYTE, IGNORE));
        else
            OK(MPI_File_write(file, data, BYTES, MPI_BYTE, IGNORE));
        synchronize(file);
        view_pieces(file, 0, 1, 1);
        OK(MPI_File_sync(reader));
        for (int is_writer = 0; is_writer <= 1; is_writer++) {
            OK(MPI_File_read_at(is_writer ? file : reader, 0, whole, length, MPI_BYTE, IGNORE));
            for (int i = 0; i < length; i++)
                CHECK(whole[i] == byte_at((size_t)i, round));
        }
        synchronize(file);
        free(data);
    }
    free(whole);
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&file));
}

/* A view for reading may overlap itself, so its last piece need not end highest. */
static void overlapping_view(void)
{
    static const int lengths[] = {5000, 10, 4000, 1, 3}, starts[] = {0, 20, 25, 25, 30};
    enum { TILE = 9014, EXTENT = 5000, TILES = 3 };
    MPI_File file = scratch_file("overlap");
    fill_file(file, TILES * EXTENT + ranks);
    MPI_File reader = open_file(WORLD, "overlap", MPI_MODE_RDONLY);
    MPI_Datatype type;
    MPI_Type_indexed(COUNT_OF(starts), lengths, starts, MPI_BYTE, &type);
    view_bytes(reader, me, type);
    for (int is_collective = 0; is_collective < 2; is_collective++) {
        unsigned char data[TILES * TILE] = {0}, *next = data;
        MPI_Status status;
        OK((is_collective ? MPI_File_read_at_all : MPI_File_read_at)(reader, 0, data, sizeof data,
                                                                     MPI_BYTE, &status));
        CHECK(count_in(&status, MPI_BYTE) == sizeof data);
        for (int tile = 0; tile < TILES; tile++)
            for (int block = 0; block < COUNT_OF(starts); block++)
                for (int i = 0; i < lengths[block]; i++)
                    CHECK(*next++ == byte_at((size_t)(me + tile * EXTENT + starts[block] + i), 0));
    }
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&file));
}

/* Gaps on both sides of any size at which a library starts to read across them. The last piece is
 * cut short by the end of the file. */
static void reads_with_gaps(void)
{
    enum { PIECE = 8, LENGTH = 6 * MIB };
    MPI_File file = scratch_file("gaps");
    fill_file(file, LENGTH);
    for (int stride = PIECE + 1; stride < LENGTH; stride = 5 * stride + 1) {
        const int first = (LENGTH - 3) % stride, bytes = (LENGTH - 3) / stride * PIECE + 3;
        unsigned char *expected =
            pieces_from((size_t)first, PIECE, (size_t)stride, (size_t)bytes, 0);
        unsigned char *data = allocate((size_t)bytes + 100);
        MPI_Status status;
        view_pieces(file, first, PIECE, stride);
        OK(MPI_File_read(file, data, bytes + 100, MPI_BYTE, &status));
        CHECK(count_in(&status, MPI_BYTE) == bytes && !memcmp(data, expected, (size_t)bytes));
        free(data);
        free(expected);
    }
    OK(MPI_File_close(&file));
}

/* The end of a view is its first etype that begins after the file's last byte. */
static void seek_end(void)
{
    static const int sizes[] = {0, 90, 100, 104, 108, 120, 140, 144, 1000};
    static const int ends[] = {0, 0, 0, 1, 2, 2, 2, 3, 46};
    MPI_File file = scratch_file("end");
    MPI_Datatype pair, spaced;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, 40, &spaced);
    MPI_Type_commit(&spaced);
    OK(MPI_File_set_view(file, 100, MPI_INT, spaced, "native", MPI_INFO_NULL));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        MPI_Offset shared;
        OK(MPI_File_set_size(file, sizes[i]));
        synchronize(file);
        OK(MPI_File_seek(file, -ends[i] / 2, MPI_SEEK_END));
        CHECK(position_in(file) == ends[i] - ends[i] / 2);
        OK(MPI_File_seek_shared(file, 1, MPI_SEEK_END));
        OK(MPI_File_get_position_shared(file, &shared));
        CHECK(shared == ends[i] + 1);
        MPI_Barrier(WORLD);
    }
    MPI_Type_free(&spaced);
    MPI_Type_free(&pair);
    OK(MPI_File_close(&file));
}

/* A sparse file of a tebibyte a rank. Time and memory must follow the data, not the span. */
static void far_offsets(void)
{
    const MPI_Offset stride = ((MPI_Offset)1 << 38) + 3, beyond_int = ((MPI_Offset)1 << 32) + 5;
    MPI_File file = scratch_file("far");
    MPI_Offset found;
    view_pieces(file, 7, 2, 6);
    OK(MPI_File_get_byte_offset(file, beyond_int, &found));
    CHECK(found == 7 + beyond_int / 2 * 6 + 1);
    OK(MPI_File_seek(file, beyond_int, MPI_SEEK_SET));
    CHECK(position_in(file) == beyond_int);

    const int numbers[4] = {me, me + 100, me + 200, me + 300};
    int back[4];
    view_pieces(file, me * beyond_int, sizeof(int), stride);
    OK(MPI_File_write_all(file, numbers, sizeof numbers, MPI_BYTE, IGNORE));
    synchronize(file);
    CHECK(size_of_file(file) == (ranks - 1) * beyond_int + 3 * stride + (int)sizeof(int));
    OK(MPI_File_read_at_all(file, 0, back, sizeof back, MPI_BYTE, IGNORE));
    CHECK(memcmp(back, numbers, sizeof back) == 0);
    const int plain = open("far", O_RDONLY | O_CLOEXEC);
    CHECK(pread(plain, back, sizeof(int), me * beyond_int + 2 * stride) == sizeof(int));
    CHECK(back[0] == numbers[2]);
    close(plain);
    MPI_Barrier(WORLD);
    OK(MPI_File_close(&file));
}

/* As HDF5 describes chunks: nested strides over absolute addresses, with a selection in which
 * the end of one row touches the start of the next. */
static void chunks(void)
{
    enum { CHUNKS = 3, ROWS = 50, RUN = 4, ROW = 3 * RUN, CHUNK = ROWS * 2 * RUN };
    static unsigned char arrays[CHUNKS][ROWS][ROW];
    MPI_Datatype row, spaced_row, rows, memory, chunk, selection;
    MPI_Type_vector(2, RUN, 2 * RUN, MPI_BYTE, &row);
    MPI_Type_create_resized(row, 0, ROW, &spaced_row);
    MPI_Type_create_hvector(ROWS, 1, ROW, spaced_row, &rows);
    MPI_Type_contiguous(CHUNK, MPI_BYTE, &chunk);
    MPI_Aint addresses[CHUNKS], places[CHUNKS];
    for (int c = 0; c < CHUNKS; c++) {
        unsigned char(*array)[ROW] = arrays[CHUNKS - 1 - c];
        MPI_Get_address(array, &addresses[c]);
        places[c] = (MPI_Aint)(c * ranks + me) * CHUNK;
        for (int i = 0; i < CHUNK; i++)
            array[i / (2 * RUN)][i % RUN + i / RUN % 2 * 2 * RUN] =
                byte_at((size_t)(places[c] + i), 0);
    }
    const int ones[] = {1, 1, 1};
    MPI_Type_create_struct(CHUNKS, ones, addresses, (MPI_Datatype[]){rows, rows, rows}, &memory);
    MPI_Type_create_struct(CHUNKS, ones, places, (MPI_Datatype[]){chunk, chunk, chunk}, &selection);
    MPI_Type_commit(&memory);
    MPI_File file = scratch_file("chunks");
    view_bytes(file, 0, selection);
    OK(MPI_File_write_at_all(file, 0, MPI_BOTTOM, 1, memory, IGNORE));
    check_file(file, "chunks", (size_t)ranks * CHUNKS * CHUNK, 0);
    static unsigned char written[sizeof arrays];
    memcpy(written, arrays, sizeof arrays);
    memset(arrays, 0, sizeof arrays);
    OK(MPI_File_read_at_all(file, 0, MPI_BOTTOM, 1, memory, IGNORE));
    CHECK(memcmp(written, arrays, sizeof arrays) == 0);
    MPI_Datatype used[] = {row, spaced_row, rows, memory, chunk};
    for (int i = 0; i < COUNT_OF(used); i++)
        MPI_Type_free(&used[i]);
    OK(MPI_File_close(&file));
}

/* More than any queue of asynchronous requests holds. */
static void many_requests(void)
{
    enum { REQUESTS = 3000, PIECE = 7, EACH = 3 * PIECE, BYTES = REQUESTS * EACH };
    static MPI_Request requests[REQUESTS];
    MPI_File file = scratch_file("requests");
    unsigned char *data = dealt_bytes(PIECE, BYTES, 0), *back = allocate(BYTES);
    view_dealt(file, PIECE);
    for (size_t i = 0; i < REQUESTS; i++)
        OK((i % 100 ? MPI_File_iwrite : MPI_File_iwrite_all)(file, data + i * EACH, EACH, MPI_BYTE,
                                                             &requests[i]));
    OK(MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE));
    check_file(file, "requests", (size_t)ranks * BYTES, 0);
    for (MPI_Offset i = 0; i < REQUESTS; i++)
        OK(MPI_File_iread_at(file, i * EACH, back + i * EACH, EACH, MPI_BYTE, &requests[i]));
    OK(MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE));
    CHECK(memcmp(back, data, BYTES) == 0);
    free(back);
    free(data);
    OK(MPI_File_close(&file));
}

/* As PnetCDF does: ranks without data have empty types, in the view or in memory. */
static void empty_types(void)
{
    enum { BYTES = 5000 };
    MPI_File file = scratch_file("empty");
    MPI_Datatype empty;
    MPI_Type_create_hindexed(0, NULL, NULL, MPI_BYTE, &empty);
    MPI_Type_commit(&empty);
    for (int round = 0; round < 4; round++) {
        const bool has_data = me == (round < 2 ? 0 : ranks - 1);
        unsigned char *data = pieces_from(0, 1, 1, BYTES, round), back[BYTES];
        MPI_Datatype type = has_data ? MPI_BYTE : empty;
        const int count = has_data ? BYTES : round;
        MPI_Status status;
        OK(MPI_File_set_view(file, 0, MPI_BYTE, round % 2 ? type : MPI_BYTE, "native",
                             MPI_INFO_NULL));
        OK(MPI_File_write_all(file, has_data ? data : NULL, count, type, &status));
        CHECK(count_in(&status, MPI_BYTE) == (has_data ? BYTES : 0));
        CHECK(position_in(file) == (has_data ? BYTES : 0));
        check_file(file, "empty", BYTES, round);
        OK(MPI_File_read_at_all(file, 0, has_data ? back : NULL, count, type, &status));
        CHECK(has_data ? memcmp(back, data, BYTES) == 0 : count_in(&status, MPI_BYTE) == 0);
        OK(MPI_File_write_at_all(file, 2 * (MPI_Offset)BYTES, NULL, 0, MPI_BYTE, IGNORE));
        CHECK(size_of_file(file) == BYTES);
        free(data);
    }
    MPI_Type_free(&empty);
    OK(MPI_File_close(&file));
}

static void odd_names(void)
{
    static const char *const names[] = {"12:30:00.out", "a:b", ":", "two words %s%n", "-", "é\n"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        MPI_File file = scratch_file(names[i]);
        fill_file(file, 10);
        check_file(file, names[i], 10, 0);
        OK(MPI_File_close(&file));
    }
}

static int files_here(void)
{
    DIR *directory = opendir(".");
    CHECK(directory != NULL);
    int count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* All ranks append at once. Each record arrives whole, once, and in its rank's order. */
static void shared_pointer(void)
{
    enum { RECORDS = 200, LENGTH = 5 };
    const int others = files_here();
    MPI_File file = scratch_file("log");
    for (int i = 0; i < RECORDS; i++) {
        const int record[LENGTH] = {me, i, i, i, me};
        MPI_Request request = MPI_REQUEST_NULL;
        if (i % 2)
            OK(MPI_File_write_shared(file, record, LENGTH, MPI_INT, IGNORE));
        else
            OK(MPI_File_iwrite_shared(file, record, LENGTH, MPI_INT, &request));
        OK(MPI_Wait(&request, IGNORE));
    }
    synchronize(file);
    CHECK(me != 0 || files_here() == others + 1);
    CHECK(size_of_file(file) == (MPI_Offset)sizeof(int[RECORDS][LENGTH]) * ranks);
    int *seen = allocate((size_t)ranks * sizeof *seen), record[LENGTH], taken = 0;
    for (int i = 0; i < ranks * RECORDS; i++) {
        OK(MPI_File_read(file, record, LENGTH, MPI_INT, IGNORE));
        CHECK(record[0] >= 0 && record[0] < ranks && record[4] == record[0]);
        CHECK(record[1] == seen[record[0]]++ && record[3] == record[1]);
    }
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    for (MPI_Status status;; taken += record[1] + 1) {
        OK(MPI_File_read_shared(file, record, LENGTH, MPI_INT, &status));
        if (count_in(&status, MPI_INT) == 0)
            break;
    }
    CHECK(sum_over(WORLD, taken) == ranks * RECORDS * (RECORDS + 1) / 2);
    free(seen);
    OK(MPI_File_close(&file));
}

/* All ranks write the same scattered bytes. A read finds one rank's write, whole. */
static void atomic_mode(void)
{
    enum { PIECE = 50, BYTES = 100 * PIECE };
    unsigned char data[BYTES];
    MPI_File file = scratch_file("atomic");
    view_pieces(file, 0, PIECE, 3 * (MPI_Aint)PIECE);
    OK(MPI_File_set_atomicity(file, true));
    for (int round = 0; round < rounds(24, 4); round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        memset(data, 1 + me + round * ranks, sizeof data);
        if (round % 4 == 3)
            OK(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, IGNORE));
        else if (round % 4 == 2)
            OK(MPI_File_iwrite_at(file, 0, data, BYTES, MPI_BYTE, &request));
        else
            OK(MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, IGNORE));
        OK(MPI_Wait(&request, IGNORE));
        OK(MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, IGNORE));
        CHECK(data[0] != 0 && memcmp(data, data + 1, BYTES - 1) == 0);
    }
    /* A barrier is enough to order accesses, without MPI_File_sync. */
    for (int writer = 0; writer < 2 * ranks; writer++) {
        MPI_Barrier(WORLD);
        memset(data, writer, sizeof data);
        if (me == writer % ranks)
            OK(MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, IGNORE));
        MPI_Barrier(WORLD);
        OK(MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, IGNORE));
        CHECK(data[0] == writer && memcmp(data, data + 1, BYTES - 1) == 0);
    }
    OK(MPI_File_close(&file));
}

enum { THREADS = 3, THREAD_BYTES = 30000, THREAD_ROUNDS = 10 };

static void *write_and_read(void *argument)
{
    MPI_File file = *(MPI_File *)argument;
    unsigned char back[THREAD_BYTES];
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        unsigned char *data = dealt_bytes(30, THREAD_BYTES, round);
        MPI_Request request;
        OK(MPI_File_write_at_all(file, 0, data, THREAD_BYTES, MPI_BYTE, IGNORE));
        OK(MPI_File_iread_at_all(file, 0, back, THREAD_BYTES, MPI_BYTE, &request));
        OK(MPI_Wait(&request, IGNORE));
        CHECK(memcmp(back, data, THREAD_BYTES) == 0);
        free(data);
    }
    return NULL;
}

/* Each thread makes collective calls on a file of its own. */
static void threads(void)
{
    static const char *const names[THREADS] = {"one", "two", "three"};
    MPI_File files[THREADS];
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        files[i] = scratch_file(names[i]);
        view_dealt(files[i], 30);
        CHECK(pthread_create(&workers[i], NULL, write_and_read, &files[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i], NULL);
        check_file(files[i], names[i], (size_t)ranks * THREAD_BYTES, THREAD_ROUNDS - 1);
        OK(MPI_File_close(&files[i]));
    }
}

/* A rank always sees its own writes, whichever rank took them to the file. */
static void own_writes(void)
{
    enum { PIECE = 40, BYTES = 500 * PIECE };
    unsigned char back[BYTES];
    MPI_File file = scratch_file("own");
    view_dealt(file, PIECE);
    for (int round = 0; round < rounds(12, 2); round++) {
        unsigned char *data = dealt_bytes(PIECE, BYTES, round);
        OK((round % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, BYTES, MPI_BYTE,
                                                                   IGNORE));
        OK((round % 4 == 1 || round % 4 == 2 ? MPI_File_read_at_all : MPI_File_read_at)(
            file, 0, back, BYTES, MPI_BYTE, IGNORE));
        CHECK(memcmp(back, data, BYTES) == 0);
        free(data);
    }
    OK(MPI_File_close(&file));
}

static long peak_bytes(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss * KIB;
}

/* A list of these pieces would take 16 times their size, and a copy of the data would show too. */
static void bounded_memory(void)
{
    enum { PIECE = 4, BYTES = 96 * MIB };
    unsigned char *data = memset(allocate(BYTES), 1 + me, BYTES);
    const long before = peak_bytes();
    MPI_File file = scratch_file("bounded");
    MPI_Datatype vector;
    MPI_Type_vector(BYTES / PIECE, PIECE, ranks * PIECE, MPI_BYTE, &vector);
    view_bytes(file, (MPI_Offset)me * PIECE, vector);
    OK(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, IGNORE));
    memset(data, 0, BYTES);
    OK(MPI_File_read_at_all(file, 0, data, BYTES, MPI_BYTE, IGNORE));
    CHECK(data[0] == 1 + me && memcmp(data, data + 1, BYTES - 1) == 0);
    CHECK(peak_bytes() - before < BYTES / 4 * 3);
    free(data);
    OK(MPI_File_close(&file));
}

/* Linux moves under 2 GiB in one call. Rank 0 has all the data. */
static void over_2_gib(void)
{
    const MPI_Count count = me == 0 ? ((MPI_Count)1 << 31) + 3 * (MPI_Count)MIB : 0;
    const size_t words = (size_t)count / sizeof(uint64_t);
    uint64_t *data = allocate((size_t)count + 1);
    MPI_File file = scratch_file("large");
    for (uint64_t form = 0; form < 3; form++) {
        MPI_Status statuses[2];
        MPI_Request request;
        for (size_t i = 0; i < words; i++)
            data[i] = i + form;
        if (form == 2) {
            OK(MPI_File_iwrite_at_c(file, 0, data, count, MPI_BYTE, &request));
            OK(MPI_Wait(&request, &statuses[0]));
        } else {
            OK((form ? MPI_File_write_at_all_c : MPI_File_write_at_c)(file, 0, data, count,
                                                                      MPI_BYTE, &statuses[0]));
        }
        memset(data, 0, (size_t)count);
        OK((form == 2 ? MPI_File_read_at_all_c : MPI_File_read_at_c)(file, 0, data, count, MPI_BYTE,
                                                                     &statuses[1]));
        for (size_t i = 0; i < words; i++)
            CHECK(data[i] == i + form);
        for (int i = 0; i < 2; i++) {
            MPI_Count moved;
            MPI_Get_count_c(&statuses[i], MPI_BYTE, &moved);
            CHECK(moved == count);
        }
    }
    free(data);
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"mixed_writers", mixed_writers},
                                             {"shared_pages", shared_pages},
                                             {"overlapping_view", overlapping_view},
                                             {"reads_with_gaps", reads_with_gaps},
                                             {"seek_end", seek_end},
                                             {"far_offsets", far_offsets},
                                             {"chunks", chunks},
                                             {"many_requests", many_requests},
                                             {"empty_types", empty_types},
                                             {"odd_names", odd_names},
                                             {"shared_pointer", shared_pointer},
                                             {"atomic_mode", atomic_mode},
                                             {"threads", threads},
                                             {"own_writes", own_writes},
                                             {"bounded_memory", bounded_memory},
                                             {"over_2_gib", over_2_gib},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
