#include "ompi/replace/restart.h"

#include "ompi/replace/bare.h"

#define TUNABLE "glibc.rtld.optional_static_tls="
/* The linker reads every variable of this name, and passes over tunables that it does not know. */
#define OUR_TUNABLES "GLIBC_TUNABLES=weft=1:"

enum { SEGMENTS_MAX = 32, TLS_DEFAULT = 512, TLS_TO_SPARE = 4096 };

static char **arguments, **variables;
static size_t variable_count;
static size_t tls_room = TLS_DEFAULT;

/* Decimal, or hexadecimal after "0x". */
static size_t read_number(const char *text)
{
    const size_t base = after(text, "0x") ? 16 : 10;
    size_t number = 0;
    for (text += base == 16 ? 2 : 0; *text && *text != ':'; text++)
        number = number * base + (size_t)(*text <= '9' ? *text - '0' : (*text | ' ') - 'a' + 10);
    return number;
}

static void read_tunables(const char *text)
{
    for (; *text; text++)
        if (after(text, TUNABLE))
            tls_room = read_number(after(text, TUNABLE));
}

void restart_prepare(char **argv, char **env)
{
    arguments = argv;
    variables = env;
    for (; env[variable_count]; variable_count++) {
        char *entry = env[variable_count];
        if (after(entry, "GLIBC_TUNABLES="))
            read_tunables(entry);
        /* It has served, and under another name the children will ignore it. */
        if (after(entry, OUR_TUNABLES))
            *entry = '_';
    }
}

/* In "ld.so program", the arguments are no longer those that it got. */
static bool is_run_by_hand(void)
{
    const ElfW(auxv_t) *entry = (const void *)&variables[variable_count + 1];
    while (entry->a_type != AT_NULL && entry->a_type != AT_BASE)
        entry++;
    return entry->a_un.a_val == 0;
}

/* Without the variables that start as one of the two. Returns only on failure. */
static void restart(const char *dropped, const char *also_dropped, char *added)
{
    static struct path program;
    char *env[variable_count + 2];
    size_t count = 0;
    for (size_t i = 0; i < variable_count; i++)
        if (!after(variables[i], dropped) && !after(variables[i], also_dropped))
            env[count++] = variables[i];
    env[count++] = added;
    env[count] = NULL;
    read_link("/proc/self/exe", &program);
    if (!is_run_by_hand())
        call_kernel(SYS_execve, (long)program.text, (long)arguments, (long)env, 0);
}

void restart_with_library_path(const char *folder)
{
    static struct path entry;
    append(&entry, "LD_LIBRARY_PATH=", NULL);
    append(&entry, folder, NULL);
    append(&entry, "mpich:", NULL);
    append(&entry, folder, NULL);
    append(&entry, "openmpi", NULL);
    for (size_t i = 0; i < variable_count; i++) {
        const char *others = after(variables[i], "LD_LIBRARY_PATH=");
        if (others && *others) {
            append(&entry, ":", NULL);
            append(&entry, others, NULL);
        }
    }
    if (entry.length + 1 < sizeof entry.text)
        restart("LD_AUDIT=", "LD_LIBRARY_PATH=", entry.text);
}

/* 0 if the object has no such entry. */
static uintptr_t dynamic_value(const struct link_map *object, long tag)
{
    const ElfW(Dyn) *entry = object->l_ld;
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* On most processors the linker has added the object's base already. */
static const void *dynamic_address(const struct link_map *object, long tag)
{
    const uintptr_t value = dynamic_value(object, tag);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const void *)(value < object->l_addr ? value + object->l_addr : value);
}

static bool imports_tls(const struct link_map *object)
{
    const Elf64_Rela *relocations = dynamic_address(object, DT_RELA);
    const Elf64_Sym *symbols = dynamic_address(object, DT_SYMTAB);
    const size_t count = dynamic_value(object, DT_RELASZ) / sizeof *relocations;
    for (size_t i = dynamic_value(object, DT_RELACOUNT); i < count; i++)
        if (ELF64_ST_TYPE(symbols[ELF64_R_SYM(relocations[i].r_info)].st_info) == STT_TLS)
            return true;
    return false;
}

static size_t tls_size(const char *path)
{
    static ElfW(Ehdr) header;
    static ElfW(Phdr) segments[SEGMENTS_MAX];
    const long fd = call_kernel(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    call_kernel(SYS_pread64, fd, (long)&header, sizeof header, 0);
    call_kernel(SYS_pread64, fd, (long)segments, sizeof segments, (long)header.e_phoff);
    call_kernel(SYS_close, fd, 0, 0, 0);
    for (size_t i = 0; i < opal_min(header.e_phnum, SEGMENTS_MAX); i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

void restart_unless_tls_fits(const struct link_map *object)
{
    static struct path entry;
    static size_t needed;
    /* A library's storage must be static if it says so, or if the program uses its variables. */
    static bool all_may_be_static;
    if (!*object->l_name)
        all_may_be_static |= imports_tls(object);
    else if (all_may_be_static || dynamic_value(object, DT_FLAGS) & DF_STATIC_TLS)
        needed += tls_size(object->l_name);
    if (needed <= tls_room)
        return;
    entry.length = 0;
    append(&entry, OUR_TUNABLES TUNABLE, NULL);
    append_number(&entry, tls_room + needed + TLS_TO_SPARE);
    restart(OUR_TUNABLES, "_LIBC_TUNABLES=", entry.text);
}
