/* Poses as the last rank of a job: `million RANKS RANKS-PER-HOST`. This file stands in for the PMIx
 * client, and btl/mirror for the other ranks. For each step it prints the most heap that the step
 * took at once, the address space that it added, and the messages that it sent. */
#include <malloc.h>
#include <mpi.h>
#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

static uint32_t job_size, host_size;

/* The launcher */

static pmix_value_t address;

pmix_status_t PMIx_Init(pmix_proc_t *proc, pmix_info_t info[], size_t ninfo)
{
    (void)info, (void)ninfo;
    *proc = (pmix_proc_t){"million", job_size - 1};
    return PMIX_SUCCESS;
}

pmix_status_t PMIx_Finalize(const pmix_info_t info[], size_t ninfo)
{
    (void)info, (void)ninfo;
    return PMIX_SUCCESS;
}

static char *local_peers(void)
{
    char *list = calloc(host_size, sizeof "4294967295,");
    for (uint32_t rank = job_size - host_size; rank < job_size; rank++)
        sprintf(list + strlen(list), *list ? ",%u" : "%u", rank);
    return list;
}

pmix_status_t PMIx_Get(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                       size_t ninfo, pmix_value_t **val)
{
    (void)proc, (void)info, (void)ninfo;
    pmix_value_t value;
    if (strcmp(key, PMIX_JOB_SIZE) == 0)
        value = (pmix_value_t){PMIX_UINT32, .data.uint32 = job_size};
    else if (strcmp(key, PMIX_LOCAL_PEERS) == 0)
        value = (pmix_value_t){PMIX_STRING, .data.string = local_peers()};
    else
        return PMIX_ERR_NOT_FOUND;
    *val = memcpy(malloc(sizeof value), &value, sizeof value);
    return PMIX_SUCCESS;
}

/* Every rank has the address that this one publishes. */
pmix_status_t PMIx_Put(pmix_scope_t scope, const char key[], pmix_value_t *val)
{
    static char bytes[4096];
    (void)scope, (void)key;
    address = *val;
    address.data.bo.bytes = memcpy(bytes, val->data.bo.bytes, val->data.bo.size);
    return PMIX_SUCCESS;
}

pmix_status_t PMIx_Commit(void)
{
    return PMIX_SUCCESS;
}

pmix_status_t PMIx_Get_nb(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                          size_t ninfo, pmix_value_cbfunc_t cbfunc, void *cbdata)
{
    (void)proc, (void)key, (void)info, (void)ninfo;
    cbfunc(PMIX_SUCCESS, &address, cbdata);
    return PMIX_SUCCESS;
}

pmix_status_t PMIx_Fence_nb(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                            size_t ninfo, pmix_op_cbfunc_t cbfunc, void *cbdata)
{
    (void)procs, (void)nprocs, (void)info, (void)ninfo;
    cbfunc(PMIX_SUCCESS, cbdata);
    return PMIX_SUCCESS;
}

/* The heap, counted around glibc's own calls */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static atomic_long heap, heap_peak;

static void *counted(void *memory)
{
    const long size = (long)malloc_usable_size(memory);
    const long now = atomic_fetch_add(&heap, size) + size;
    if (now > heap_peak)
        heap_peak = now;
    return memory;
}

void *malloc(size_t size)
{
    return counted(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
    return counted(__libc_calloc(nmemb, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(__libc_memalign(alignment, size));
}

void *realloc(void *ptr, size_t size)
{
    heap -= (long)malloc_usable_size(ptr);
    return counted(__libc_realloc(ptr, size));
}

void free(void *ptr)
{
    heap -= (long)malloc_usable_size(ptr);
    __libc_free(ptr);
}

extern unsigned long mirror_messages; /* btl/mirror counts here */
unsigned long mirror_messages;

#pragma GCC visibility pop

/* Without the heap, which grows in large steps, and the components' code. */
static long mapped_bytes(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];
    long total = 0;
    while (fgets(line, sizeof line, maps)) {
        char *end;
        const unsigned long start = strtoul(line, &end, 16);
        if (!strstr(line, "[heap]") && !strstr(line, ".so"))
            total += (long)(strtoul(end + 1, NULL, 16) - start);
    }
    fclose(maps);
    return total;
}

static void report(const char *step)
{
    static long heap_before, mapped_before;
    const long taken = heap_peak - heap_before, mapped = mapped_bytes();
    if (step)
        printf("%s %ld %ld %lu\n", step, taken, mapped - mapped_before, mirror_messages);
    mirror_messages = 0;
    mapped_before = mapped;
    heap_peak = heap_before = heap;
}

int main(int argc, char **argv)
{
    job_size = (uint32_t)strtoul(argv[1], NULL, 10);
    host_size = (uint32_t)strtoul(argv[2], NULL, 10);
    setenv("PMIX_NAMESPACE", "million", 1);
    setvbuf(stdout, NULL, _IONBF, 0);
    MPI_Comm copy, grid, graph;
    MPI_Win window;
    int size, largest = 0, cell = 0;

    report(NULL);
    MPI_Init(&argc, &argv);
    report("start-up");
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    report("dup");
    MPI_Comm_size(copy, &size);
    MPI_Allreduce(&size, &largest, 1, MPI_INT, MPI_MAX, copy);
    report("reduction");
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, copy, &window);
    MPI_Win_fence(0, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    report("window");
    MPI_Comm_free(&copy);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){size / 8, 8}, (int[]){1, 1}, 0, &grid);
    MPI_Dist_graph_create_adjacent(grid, 1, (int[]){0}, MPI_UNWEIGHTED, 0, NULL, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &graph);
    report("topologies");
    MPI_Comm_free(&graph);
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return (uint32_t)largest != job_size;
}
