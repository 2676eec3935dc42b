/* What only the libraries with another ABI can get wrong. Built with that ABI's own compiler. */
#include "test/mpi/seeded.h"

/* A status holds its length as that library's would, since programs pass one between languages. */
static void statuses(void)
{
    const MPI_Count length = ((MPI_Count)5 << 32) + 0x80000001;
    MPI_Status status = {.MPI_SOURCE = 1, .MPI_TAG = 2, .MPI_ERROR = 3};
    MPI_Fint fortran[sizeof status / sizeof(MPI_Fint) + 1] = {0};
    MPI_Status_set_elements_x(&status, MPI_BYTE, length);
    MPI_Status_set_cancelled(&status, true);
    CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == 2 && status.MPI_ERROR == 3);
#ifdef OPEN_MPI
    CHECK(status._ucount == (size_t)length && status._cancelled == 1);
#elif defined(MPICH)
    CHECK(status.count_lo == (int)0x80000001 && status.count_hi_and_cancelled == 11);
#endif
    MPI_Status_c2f(&status, fortran);
    CHECK(!memcmp(fortran, &status, sizeof status) && fortran[COUNT_OF(fortran) - 1] == 0);
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    CHECK(status.MPI_ERROR == 3);
    return_errors();
    FAILS(MPI_ERR_ARG, MPI_Status_f2c(MPI_F_STATUS_IGNORE, &status));
}

static int attribute_of(MPI_Win win, int key)
{
    int *value, is_set;
    if (win == MPI_WIN_NULL)
        MPI_Comm_get_attr(WORLD, key, &value, &is_set);
    else
        MPI_Win_get_attr(win, key, &value, &is_set);
    CHECK(is_set);
    return *value;
}

static int refuse_copy(MPI_Comm comm, int key, void *code, void *value, void *copy, int *keep)
{
    (void)comm, (void)key, (void)value, (void)copy, (void)keep;
    return *(int *)code;
}

static void values(void)
{
    int class, code, key;
    void *base;
    MPI_Win win;
    MPI_Comm comm;
    CHECK(attribute_of(MPI_WIN_NULL, MPI_HOST) == MPI_PROC_NULL);
    CHECK(attribute_of(MPI_WIN_NULL, MPI_IO) == MPI_ANY_SOURCE);
    CHECK(attribute_of(MPI_WIN_NULL, MPI_LASTUSEDCODE) == MPI_ERR_LASTCODE);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    CHECK(class > MPI_ERR_LASTCODE && class_of(code) == class);
    CHECK(attribute_of(MPI_WIN_NULL, MPI_LASTUSEDCODE) == code);
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    CHECK(attribute_of(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_ALLOCATE);
    CHECK(attribute_of(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    MPI_Win_free(&win);

    return_errors();
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, &code);
    MPI_Comm_set_attr(WORLD, key, NULL);
    const int codes[] = {code, MPI_ERR_TRUNCATE, 90, 20000, -7, 1 << 29, INT32_MAX};
    for (int i = 0; i < COUNT_OF(codes); i++) {
        code = codes[i];
        CHECK(MPI_Comm_dup(WORLD, &comm) == code);
    }
    MPI_Comm_delete_attr(WORLD, key);

    /* These are the standard ABI's MPI_PROC_NULL, MPI_ANY_TAG and MPI_COMM_WORLD. */
    FAILS(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, -3, 0, WORLD));
    FAILS(MPI_ERR_TAG, MPI_Iprobe(0, -2, WORLD, &key, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_COMM, MPI_Barrier((MPI_Comm)0x101));
}

/* 19 is the standard ABI's MPI_DISTRIBUTE_DFLT_DARG. */
static void arrays(void)
{
    enum { FIELDS = 100 };
    const int given[] = {2,
                         0,
                         2,
                         50,
                         4,
                         MPI_DISTRIBUTE_CYCLIC,
                         MPI_DISTRIBUTE_BLOCK,
                         19,
                         MPI_DISTRIBUTE_DFLT_DARG,
                         2,
                         1,
                         MPI_ORDER_FORTRAN};
    int got[FIELDS + 1], size;
    MPI_Aint offsets[FIELDS];
    MPI_Datatype type, types[FIELDS];
    MPI_Type_create_darray(2, 0, 2, &given[3], &given[5], &given[7], &given[9], given[11], MPI_CHAR,
                           &type);
    MPI_Type_size(type, &size);
    MPI_Type_get_contents(type, FIELDS, 0, 1, got, NULL, types);
    CHECK(size == (19 + 12) * 4 && !memcmp(got, given, sizeof given) && types[0] == MPI_CHAR);
    MPI_Type_free(&type);

    for (int i = 0; i < FIELDS; i++) {
        got[i] = 1;
        offsets[i] = (MPI_Aint)i * 16;
        types[i] = i % 2 ? MPI_DOUBLE_INT : MPI_SHORT;
    }
    MPI_Type_create_struct(FIELDS, got, offsets, types, &type);
    memset(types, 0, sizeof types);
    MPI_Type_get_contents(type, FIELDS + 1, FIELDS, FIELDS, got, offsets, types);
    CHECK(types[FIELDS - 2] == MPI_SHORT && types[FIELDS - 1] == MPI_DOUBLE_INT);
    MPI_Type_free(&type);
}

/* Nothing is written past the family's limits, and every key that is listed can be looked up. */
static void texts(void)
{
    char text[1024], name[sizeof text];
    int length, code, keys;
    MPI_Info info;
    memset(name, 'n', sizeof name);
    name[MPI_MAX_OBJECT_NAME + 10] = '\0';
    MPI_Comm_set_name(WORLD, name);
    memset(text, 'x', sizeof text);
    MPI_Comm_get_name(WORLD, text, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && !text[length] && text[length + 1] == 'x');

    memset(name, 'n', sizeof name);
    name[500] = '\0';
    MPI_Add_error_code(MPI_ERR_OTHER, &code);
    MPI_Add_error_string(code, name);
    MPI_Error_string(code, text, &length);
    CHECK(length < MPI_MAX_ERROR_STRING && !text[length] && text[length + 1] == 'x');

    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_nkeys(info, &keys);
    while (keys-- > 0) {
        MPI_Info_get_nthkey(info, keys, text);
        CHECK(strlen(text) < MPI_MAX_INFO_KEY && !info_holds(info, text, NULL));
    }
    MPI_Info_free(&info);
}

static bool decodes_as_given(MPI_Datatype type)
{
    MPI_Datatype copy, part;
    MPI_Type_dup(type, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, NULL, NULL, &part);
    MPI_Type_free(&copy);
    return part == type;
}

#ifdef OPEN_MPI
static bool is_packed_as_two(MPI_Datatype pair, MPI_Datatype member)
{
    const double values[4] = {1.1, 2.2, 3.3, 4.4};
    char whole[sizeof values], parts[sizeof values];
    MPI_Aint whole_size = 0, parts_size = 0;
    MPI_Pack_external("external32", values, 1, pair, whole, sizeof whole, &whole_size);
    MPI_Pack_external("external32", values, 2, member, parts, sizeof parts, &parts_size);
    return whole_size == parts_size && !memcmp(whole, parts, (size_t)whole_size);
}
#endif

static void extensions(void)
{
    int major, minor, length;
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    MPI_Abi_get_version(&major, &minor);
    CHECK(!strncmp(text, "Weft ", 5) && major == -1 && decodes_as_given(MPI_INT));
#ifdef OPEN_MPI
    int sum;
    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    CHECK(info_holds(info, "mpi_real2_supported", "false") && !MPIX_Query_cuda_support());
    CHECK(decodes_as_given(MPI_2COMPLEX) && decodes_as_given(MPI_COMPLEX16));
    CHECK(is_packed_as_two(MPI_2DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX));
    CHECK(is_packed_as_two(MPI_2COMPLEX, MPI_COMPLEX));
    MPI_Request request;
    MPI_Comm comm;
    MPIX_Allreduce_init(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_split_type(WORLD, OMPI_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &comm);
    CHECK(sum == ranks && size_of(comm) == ranks);
    /* The ranks are not bound, for which the standard's split types give no communicator. */
    MPI_Comm_split_type(WORLD, OMPI_COMM_TYPE_CORE, 0, MPI_INFO_NULL, &comm);
    CHECK(comm != MPI_COMM_NULL);
    CHECK(MPI_Comm_c2f(WORLD) == 0 && MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    CHECK(MPI_Type_f2c(39) == MPI_INT && MPI_Comm_f2c(-1) == NULL && MPI_Comm_c2f(NULL) == -1);
#elif defined(MPICH)
    int has_gpu;
    CHECK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &has_gpu) == MPI_SUCCESS && !has_gpu);
    CHECK(decodes_as_given(MPIX_C_FLOAT16) && !MPIX_Query_cuda_support());
    return_errors();
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPIX_Comm_revoke(copy);
    FAILS(MPIX_ERR_REVOKED, MPI_Barrier(copy));
    MPI_Comm_free(&copy);
#endif
    CHECK(MPI_File_c2f(MPI_FILE_NULL) == 0 && MPI_File_f2c(0) == MPI_FILE_NULL);
}

/* Counts this thread's allocations. */
static _Thread_local int allocations;
void *__libc_malloc(size_t size);               /* NOLINT(bugprone-reserved-identifier) */
void *__libc_calloc(size_t count, size_t size); /* NOLINT(bugprone-reserved-identifier) */

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

/* Each way of completing them. */
static void many_requests(void)
{
    enum { MANY = 20000 };
    static MPI_Request requests[MANY];
    static MPI_Status reports[MANY + 1];
    static int indices[MANY];
    for (int way = 0; way < 4; way++) {
        int done = MANY;
        for (int i = 0; i < MANY; i++) {
            MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
            MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
        }
        /* Then all have arrived, and the transport has nothing left to do. */
        MPI_Sendrecv_replace(NULL, 0, MPI_INT, 0, MANY, 0, MANY, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK(allocations > 0);
        const int before = allocations;
        if (way == 0)
            MPI_Waitall(MANY, requests, reports);
        else if (way == 1)
            MPI_Waitsome(MANY, requests, &done, indices, reports);
        else if (way == 2)
            MPI_Testall(MANY, requests, indices, reports);
        else
            MPI_Testsome(MANY, requests, &done, indices, reports);
        CHECK(done == MANY && reports[MANY].MPI_TAG == 0);
        for (int i = 0; i < MANY; i++)
            CHECK(requests[i] == MPI_REQUEST_NULL && reports[i].MPI_TAG == i);
        MPI_Waitany(MANY, requests, &done, reports);
        CHECK(done == MPI_UNDEFINED && allocations == before);
        memset(reports, 0, sizeof reports);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"statuses", statuses},
                                             {"values", values},
                                             {"arrays", arrays},
                                             {"texts", texts},
                                             {"extensions", extensions},
                                             {"many_requests", many_requests},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
