/* Spawning. The children are this program too, and their first argument says what they do. */
#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>

#include "test/mpi/joined.h"

static char *program;
static MPI_Comm parent;
static char **arguments;

static const char *setting(const char *name, const char *fallback)
{
    return getenv(name) ? getenv(name) : fallback;
}

static int number(const char *name, const char *fallback)
{
    return (int)strtol(setting(name, fallback), NULL, 10);
}

static MPI_Comm spawn(MPI_Comm comm, const char *role, int count, MPI_Info info)
{
    MPI_Comm children;
    CHECK(MPI_Comm_spawn(program, (char *[]){(char *)role, NULL}, count, info, size_of(comm) - 1,
                         comm, &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
    return children;
}

/* The variable KEY names an info key, and VALUE has its value. */
static MPI_Info given_info(void)
{
    return info_with(setting("KEY", "unknown"), setting("VALUE", "ignored"));
}

static void reduce_once(MPI_Comm inter, bool is_high)
{
    MPI_Comm all;
    MPI_Intercomm_merge(inter, is_high, &all);
    CHECK(sum_over(all, 1) == size_of(inter) + remote_size_of(inter));
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

/* The first reduction gives the children a pool of their own. */
static void child_reduces(void)
{
    sum_over(WORLD, 1);
    reduce_once(parent, true);
}

static void child_works(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(parent, name, &(int){0});
    CHECK(strcmp(name, "MPI_COMM_PARENT") == 0);
    work_together(parent, true);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void together(void)
{
    MPI_Info info = given_info();
    MPI_Comm children = spawn(WORLD, "works", number("CHILDREN", "2"), info);
    work_together(children, false);
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&info);
}

static void twice(void)
{
    together();
    together();
}

static void child_describes_itself(void)
{
    char text[2 * PATH_MAX], directory[PATH_MAX];
    int *app, is_set;
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &app, &is_set);
    snprintf(text, sizeof text, "%d [%s] %s %s %s", *app, arguments[2],
             strrchr(getcwd(directory, sizeof directory), '/'), setting("ONE", "-"),
             setting("TWO", "-"));
    MPI_Send(text, (int)strlen(text) + 1, MPI_CHAR, 0, 0, parent);
}

/* Neither side disconnects. */
static void several_programs(void)
{
    static const char *const expected[] = {"0 [a 'b' $c=] /inner - -", "1 [] /other 1 2 =3",
                                           "1 [] /other 1 2 =3"};
    char text[2 * PATH_MAX];
    int codes[4] = {-1, -1, -1, -1};
    MPI_Comm children;
    MPI_Info infos[] = {info_with("path", ".."), info_with("env", "ONE=1\r\nTWO=2 =3\n")};
    MPI_Info_set(infos[1], "wdir", "../other");
    CHECK(me != 0 || (!mkdir("inner", 0700) && !mkdir("other", 0700) && !symlink(program, "kid")));
    CHECK(me != 0 || chdir("inner") == 0);
    char **argvs[] = {(char *[]){"describes", "a 'b' $c=", NULL},
                      (char *[]){"describes", "", NULL}};
    if (me == 0)
        MPI_Comm_spawn_multiple(2, (char *[]){"kid", program}, argvs, (int[]){1, 2}, infos, 0,
                                WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, 0, WORLD, &children, codes);
    CHECK(!codes[0] && !codes[1] && !codes[2] && codes[3] == -1);
    for (int child = 0; me == 0 && child < COUNT_OF(expected); child++) {
        MPI_Recv(text, sizeof text, MPI_CHAR, child, 0, children, MPI_STATUS_IGNORE);
        CHECK(strcmp(text, expected[child]) == 0);
    }
    CHECK(me != 0 || chdir("..") == 0);
    MPI_Info_free(&infos[0]);
    MPI_Info_free(&infos[1]);
}

static void child_spawns(void)
{
    reduce_once(spawn(WORLD, "reduces", 2, MPI_INFO_NULL), false);
    reduce_once(parent, true);
}

static void in_turn(void)
{
    reduce_once(spawn(WORLD, "spawns", 1, MPI_INFO_NULL), false);
}

/* The second children have never heard of the first, but for this intercommunicator. */
static void bridge(MPI_Comm side, MPI_Comm through, int remote_leader, bool is_high)
{
    MPI_Comm inter;
    MPI_Intercomm_create(side, 0, through, remote_leader, 7, &inter);
    exchange_with_all(inter);
    reduce_once(inter, is_high);
}

static void child_is_merged(void)
{
    MPI_Comm family;
    MPI_Intercomm_merge(parent, true, &family);
    bridge(family, MPI_COMM_NULL, 0, false);
}

static void child_is_bridged(void)
{
    bridge(WORLD, parent, 0, true);
}

static void siblings(void)
{
    MPI_Comm family;
    MPI_Intercomm_merge(spawn(WORLD, "merged", 2, MPI_INFO_NULL), false, &family);
    bridge(family, spawn(WORLD, "bridged", 2, MPI_INFO_NULL), 0, false);
}

static void *spawn_twice(void *comm)
{
    for (int round = 0; round < 2; round++)
        reduce_once(spawn(*(MPI_Comm *)comm, "reduces", 1, MPI_INFO_NULL), false);
    return NULL;
}

static void threads(void)
{
    pthread_t spawners[3];
    MPI_Comm comms[COUNT_OF(spawners)];
    for (int i = 0; i < COUNT_OF(spawners); i++)
        MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
    for (int i = 0; i < COUNT_OF(spawners); i++)
        CHECK(pthread_create(&spawners[i], NULL, spawn_twice, &comms[i]) == 0);
    for (int i = 0; i < COUNT_OF(spawners); i++)
        pthread_join(spawners[i], NULL);
}

static void refused(const char *command, const char *argument, int count, MPI_Info info, int class,
                    const char *words)
{
    MPI_Comm children = WORLD;
    int codes[3] = {0};
    char *argv[] = {"-c", (char *)argument, program, NULL};
    const int error = MPI_Comm_spawn(command, argument ? argv : MPI_ARGV_NULL, count, info, 0,
                                     WORLD, &children, codes);
    CHECK(class_of(error) == class && error_says(error, words) && children == MPI_COMM_NULL);
    CHECK(count < 1 || codes[count - 1] == MPI_ERR_SPAWN);
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
}

static void mistakes(void)
{
    MPI_Info none = MPI_INFO_NULL;
    return_errors();
    refused("no-such-program", NULL, 2, none, MPI_ERR_SPAWN, "cannot find the program no-such");
    refused("/etc/passwd", NULL, 1, none, MPI_ERR_SPAWN,
            getenv("VFORK_IS_FORK") ? "status 127" : "Permission denied");
    refused("true", NULL, 1, none, MPI_ERR_SPAWN, "without calling MPI_Init");
    refused("false", NULL, 2, none, MPI_ERR_SPAWN, "exited with status 1");
    refused("sh", "[ $PMIX_RANK = 1 ] && kill -9 $$; exec \"$0\" reduces", 3, none, MPI_ERR_SPAWN,
            "signal 9");
    refused("sh", "[ $PMIX_RANK = 1 ] || exec \"$0\" reduces", 2, none, MPI_ERR_SPAWN,
            "without calling MPI_Init");
    refused(program, NULL, 2, info_with("env", "WEFT_MCA_coll=^sm"), MPI_ERR_SPAWN,
            "only this job runs without coll/sm");
    refused(program, NULL, 0, none, MPI_ERR_ARG, "maxprocs");
    refused("", NULL, 1, none, MPI_ERR_ARG, "command");
    refused(program, NULL, 1, info_with("wdir", "nowhere"), MPI_ERR_SPAWN, "cannot work in");
    refused(program, NULL, 1, info_with("hostfile", "nothing"), MPI_ERR_SPAWN, "nothing");
    refused(program, NULL, 1, info_with("host", "localhost:x"), MPI_ERR_SPAWN, "slots of");
    refused(program, NULL, 1, info_with("map_by", "guess"), MPI_ERR_SPAWN, "map_by");
    refused(program, NULL, 1, info_with("map_by", "seq"), MPI_ERR_SPAWN, "seq");
    refused(program, NULL, 1, info_with("soft", "1:x"), MPI_ERR_SPAWN, "expected a list");
    refused(program, NULL, 1, info_with("soft", "2:4"), MPI_ERR_SPAWN, "no number from 1");
    reduce_once(spawn(WORLD, "reduces", 1, none), false);
}

static void missing_program(void)
{
    refused("no-such-program", NULL, 1, MPI_INFO_NULL, MPI_SUCCESS, "");
}

static void missing_host(void)
{
    return_errors();
    refused(program, NULL, 2, info_with("host", "n1,n9"), MPI_ERR_SPAWN, "daemon on n9");
}

/* With six slots, for one parent. */
static void slots(void)
{
    static const struct {
        const char *soft;
        int count;
    } wishes[] = {{"1:100", 5}, {"2:10:2,-1", 4}, {"9:1:-3", 3}, {"1, 7", 1}};
    MPI_Comm children;
    return_errors();
    const int error = MPI_Comm_spawn(program, MPI_ARGV_NULL, 6, MPI_INFO_NULL, 0, WORLD, &children,
                                     MPI_ERRCODES_IGNORE);
    CHECK(class_of(error) == MPI_ERR_SPAWN && error_says(error, "not enough slots: 6 ranks for 5"));
    MPI_Info info = info_with("soft", wishes[number("WISH", "0")].soft);
    const int count = wishes[number("WISH", "0")].count;
    int codes[9];
    MPI_Comm_spawn(program, (char *[]){"reduces", NULL}, COUNT_OF(codes), info, 0, WORLD, &children,
                   codes);
    CHECK(remote_size_of(children) == count && !codes[count - 1] && codes[count] == MPI_ERR_SPAWN);
    reduce_once(children, false);
    MPI_Info_free(&info);
}

static void child_lingers(void)
{
    MPI_Comm_disconnect(&parent);
    usleep(100000);
}

/* With two slots. */
static void slots_come_free(void)
{
    for (int round = 0; round < 3; round++) {
        MPI_Comm children = spawn(WORLD, "lingers", 1, MPI_INFO_NULL);
        MPI_Comm_disconnect(&children);
    }
}

/* Deaths */

static void child_fails(void)
{
    MPI_Barrier(parent);
    if (me == ranks - 1)
        _exit(7);
    pause();
}

static void connected_child_fails(void)
{
    MPI_Info info = given_info();
    MPI_Barrier(spawn(WORLD, "fails", 2, info));
    pause();
}

static void child_dies_alone(void)
{
    const int process = getpid();
    MPI_Send(&process, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
    raise(SIGKILL);
}

/* The parent disconnects only after the death. */
static void disconnected_child_dies(void)
{
    int process;
    MPI_Comm children = spawn(WORLD, "dies", 1, MPI_INFO_NULL);
    MPI_Recv(&process, 1, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
    while (kill(process, 0) == 0)
        MPI_Iprobe(0, 0, children, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&children);
    reduce_once(spawn(WORLD, "reduces", 1, MPI_INFO_NULL), false);
}

static void child_outlives(void)
{
    int process;
    MPI_Bcast(&process, 1, MPI_INT, 0, parent);
    while (kill(process, 0) == 0)
        MPI_Iprobe(0, 0, parent, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&parent);
    printf("%d children go on\n", sum_over(WORLD, 1));
}

static void disconnected_parent_dies(void)
{
    MPI_Comm children = spawn(WORLD, "outlives", 2, MPI_INFO_NULL);
    MPI_Bcast(&(int){getpid()}, 1, MPI_INT, MPI_ROOT, children);
    MPI_Comm_disconnect(&children);
    raise(SIGKILL);
}

static void child_is_silent(void)
{
}

static void child_never_sends(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 2, 0, spawn(WORLD, "silent", 3, MPI_INFO_NULL), MPI_STATUS_IGNORE);
}

static void child_waits(void)
{
    MPI_Comm_disconnect(&parent);
    printf("waits %d %d\n", getpid(), getppid());
    fflush(stdout);
    pause();
}

/* A forked process must not keep the children alive. */
static void waits(void)
{
    MPI_Comm children = spawn(WORLD, "waits", 2, MPI_INFO_NULL);
    MPI_Comm_disconnect(&children);
    if (fork() == 0) {
        await_mark("over");
        _exit(0);
    }
    printf("ready\n");
    fflush(stdout);
    await_mark("again");
    reduce_once(spawn(WORLD, "reduces", 1, MPI_INFO_NULL), false);
}

static void child_is_late(void)
{
    MPI_Comm_disconnect(&parent);
    usleep(200000);
    mark("late");
}

static void leaves_a_child_running(void)
{
    MPI_Comm children = spawn(WORLD, "late", 1, MPI_INFO_NULL);
    MPI_Comm_disconnect(&children);
}

/* Names */

static void child_looks_up(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Lookup_name("of the parent", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "up") == 0);
    MPI_Publish_name("of the child", MPI_INFO_NULL, "down");
    MPI_Barrier(parent);
    MPI_Barrier(parent);
}

static void names(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Info info = given_info();
    MPI_Publish_name("of the parent", MPI_INFO_NULL, "up");
    MPI_Comm children = spawn(WORLD, "looks_up", 1, info);
    MPI_Barrier(children);
    MPI_Lookup_name("of the child", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "down") == 0);
    MPI_Barrier(children);
    MPI_Info_free(&info);
}

/* Many rounds */

static long count_entries(const char *format, int process)
{
    char path[64];
    snprintf(path, sizeof path, format, process);
    DIR *directory = opendir(path);
    long count = 0;
    while (directory && readdir(directory))
        count++;
    CHECK(directory && closedir(directory) == 0);
    return count;
}

static long resident_kilobytes(int process)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/statm", process);
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtol(strchr(text, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void child_names_its_daemon(void)
{
    MPI_Send(&(int){getppid()}, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
}

/* The children of the last few rounds may still be there, with a few descriptors each. */
static void rounds(void)
{
    enum { WARM_UP = 10, SPARE_DESCRIPTORS = 30, SPARE_HEAP = 64 * 1024, SPARE_KILOBYTES = 400 };
    const int count = number("ROUNDS", "40");
    int daemon;
    long before[4] = {0};
    MPI_Info info = given_info();
    MPI_Comm children = spawn(WORLD, "names_its_daemon", 1, info);
    MPI_Recv(&daemon, 1, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&children);
    for (int round = 1; round <= count; round++) {
        reduce_once(spawn(WORLD, "reduces", 2, info), false);
        if (round != WARM_UP && round != count)
            continue;
        const long now[] = {count_entries("/proc/%d/fd", getpid()), (long)mallinfo2().uordblks,
                            count_entries("/proc/%d/fd", daemon), resident_kilobytes(daemon)};
        printf("round %d: %ld descriptors and %ld bytes here; %ld and %ld kB in the daemon\n",
               round, now[0], now[1], now[2], now[3]);
        if (round == WARM_UP)
            memcpy(before, now, sizeof now);
        CHECK(now[0] < before[0] + SPARE_DESCRIPTORS && now[1] < before[1] + SPARE_HEAP);
        CHECK(now[2] < before[2] + SPARE_DESCRIPTORS && now[3] < before[3] + SPARE_KILOBYTES);
    }
    MPI_Info_free(&info);
}

static void for_ever(void)
{
    MPI_Info info = given_info();
    return_errors();
    for (MPI_Comm children; access("over", F_OK) != 0;)
        if (MPI_Comm_spawn(program, (char *[]){"reduces", NULL}, 2, info, 0, WORLD, &children,
                           MPI_ERRCODES_IGNORE) == MPI_SUCCESS)
            reduce_once(children, false);
}

static int be_child(void)
{
    static const struct test_case roles[] = {{"reduces", child_reduces},
                                             {"works", child_works},
                                             {"describes", child_describes_itself},
                                             {"spawns", child_spawns},
                                             {"merged", child_is_merged},
                                             {"bridged", child_is_bridged},
                                             {"lingers", child_lingers},
                                             {"fails", child_fails},
                                             {"dies", child_dies_alone},
                                             {"outlives", child_outlives},
                                             {"silent", child_is_silent},
                                             {"waits", child_waits},
                                             {"late", child_is_late},
                                             {"looks_up", child_looks_up},
                                             {"names_its_daemon", child_names_its_daemon},
                                             {0}};
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    /* A script's second program is an ordinary job. */
    if (parent != MPI_COMM_NULL)
        case_named(roles, arguments[1])->run();
    else
        mark("orphan");
    return MPI_Finalize();
}

static void script_of_two_programs(void)
{
    MPI_Comm children;
    MPI_Comm_spawn("sh", (char *[]){"-c", "\"$0\" reduces && \"$0\" reduces", program, NULL}, 1,
                   MPI_INFO_NULL, 0, WORLD, &children, MPI_ERRCODES_IGNORE);
    reduce_once(children, false);
    await_mark("orphan");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"together", together},
                                             {"twice", twice},
                                             {"several_programs", several_programs},
                                             {"in_turn", in_turn},
                                             {"siblings", siblings},
                                             {"threads", threads},
                                             {"script_of_two_programs", script_of_two_programs},
                                             {"mistakes", mistakes},
                                             {"missing_program", missing_program},
                                             {"missing_host", missing_host},
                                             {"slots", slots},
                                             {"slots_come_free", slots_come_free},
                                             {"connected_child_fails", connected_child_fails},
                                             {"disconnected_child_dies", disconnected_child_dies},
                                             {"disconnected_parent_dies", disconnected_parent_dies},
                                             {"child_never_sends", child_never_sends},
                                             {"parent_waits", waits},
                                             {"leaves_a_child_running", leaves_a_child_running},
                                             {"names", names},
                                             {"rounds", rounds},
                                             {"for_ever", for_ever},
                                             {0}};
    program = argv[0];
    arguments = argv;
    const struct test_case *found = cases;
    while (found->name && argc > 1 && strcmp(found->name, argv[1]) != 0)
        found++;
    if (!found->name)
        return be_child();
    return run_cases(cases, argc, argv, getenv("SINGLE") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
}
