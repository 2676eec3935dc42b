#include "opal/stack/frames.h"

#include <ctype.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "opal/stack/stack.h"

enum { UNWOUND_MAX = 1000000, NAME_LENGTH_MAX = 200 };

int frames_add(Dwfl_Frame *frame, void *argument)
{
    struct frames *frames = argument;
    Dwarf_Addr address;
    bool is_running;
    if (!dwfl_frame_pc(frame, &address, &is_running))
        return DWARF_CB_ABORT;
    address -= !is_running;
    if (frames->count > 0 && frames->at[frames->count - 1].address == address)
        frames->at[frames->count - 1].repeats = true;
    else if (frames->count < FRAMES_MAX)
        frames->at[frames->count++].address = address;
    else
        frames->is_cut = true;
    frames->is_cut |= ++frames->unwound == UNWOUND_MAX;
    return frames->is_cut ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* libdw gives the last module for any address beyond it. */
Dwfl_Module *frames_module_at(Dwfl *dwfl, Dwarf_Addr address)
{
    Dwarf_Addr start = 0, end = 0;
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
    return address >= start && address < end ? module : NULL;
}

static const char *symbol_at(Dwfl *dwfl, Dwarf_Addr address)
{
    Dwfl_Module *module = frames_module_at(dwfl, address);
    return module ? dwfl_module_addrname(module, address) : NULL;
}

static const char *file_at(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Addr *start)
{
    const char *path = dwfl_module_info(frames_module_at(dwfl, address), NULL, start, NULL, NULL,
                                        NULL, NULL, NULL);
    return path ? basename(path) : NULL;
}

static bool is_weft(Dwfl *dwfl, Dwarf_Addr address)
{
    const char *file = file_at(dwfl, address, NULL);
    return file && fnmatch("@(libweft|mca_*|" OPAL_MPI_LIBRARIES ").so*", file, FNM_EXTMATCH) == 0;
}

int frames_find_call(Dwfl *dwfl, const struct frames *frames, char call[OPAL_CALL_NAME_MAX])
{
    for (size_t i = 0; i < frames->count; i++) {
        const Dwarf_Addr address = frames->at[i].address;
        const char *symbol = is_weft(dwfl, address) ? symbol_at(dwfl, address) : NULL;
        if (!symbol || fnmatch("?(P)MPI?(X)_*", symbol, FNM_EXTMATCH) != 0)
            continue;
        symbol += *symbol == 'P';
        snprintf(call, OPAL_CALL_NAME_MAX, "%.*s", (int)strcspn(symbol, "."), symbol);
        return (int)i;
    }
    return -1;
}

size_t frames_skip_weft(Dwfl *dwfl, const struct frames *frames)
{
    char call[OPAL_CALL_NAME_MAX];
    const int innermost_call = frames_find_call(dwfl, frames, call);
    size_t first = innermost_call > 0 ? (size_t)innermost_call : 0;
    while (first < frames->count && is_weft(dwfl, frames->at[first].address))
        first++;
    return first;
}

/* A name from a file must not break the report's lines, or command a terminal. */
static void print_text(FILE *out, const char *text, size_t limit)
{
    for (size_t i = 0; text[i] && i < limit; i++)
        fputc(iscntrl((unsigned char)text[i]) ? '?' : text[i], out);
}

static void print_function(FILE *out, const char *name)
{
    static char *(*demangle)(const char *name, char *room, size_t *size, int *status);
    const bool is_mangled = strncmp(name, "_Z", 2) == 0;
    void *library = is_mangled && !demangle ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    if (library)
        *(void **)&demangle = dlsym(library, "__cxa_demangle");
    char *plain = is_mangled && demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    print_text(out, plain ? plain : name, NAME_LENGTH_MAX);
    free(plain);
}

/* clang writes no index of addresses, so then every unit is asked. */
static Dwarf_Die *unit_at(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

enum { INLINED_MAX = 16 };

/* One function of those at an address, which are several where calls were inlined. */
struct source {
    const char *function, *file; /* either may be NULL */
    int line;
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

/* Innermost first; at least one. */
static size_t find_sources(Dwfl *dwfl, Dwarf_Addr address, struct source sources[INLINED_MAX])
{
    const char *symbol = symbol_at(dwfl, address);
    Dwfl_Module *module = frames_module_at(dwfl, address);
    Dwarf_Addr bias;
    Dwarf_Die *unit = module ? unit_at(module, address, &bias) : NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    sources[0] = (struct source){.function = symbol};
    if (!line)
        return 1;
    sources[0].file = dwarf_linesrc(line, NULL, NULL);
    dwarf_lineno(line, &sources[0].line);

    Dwarf_Die *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(unit, &files, NULL);
    const int depth = dwarf_getscopes(unit, address - bias, &innermost) > 0
                          ? dwarf_getscopes_die(innermost, &scopes)
                          : 0;
    size_t last = 0;
    for (int i = 0; i < depth; i++) {
        const int tag = dwarf_tag(&scopes[i]);
        const char *name = dwarf_diename(&scopes[i]);
        /* Only the symbol has the classes and the parameters of a function of C++. */
        if (tag == DW_TAG_subprogram && name && !(symbol && strncmp(symbol, "_Z", 2) == 0))
            sources[last].function = name;
        if (tag == DW_TAG_subprogram)
            break;
        if (tag != DW_TAG_inlined_subroutine || last + 1 == INLINED_MAX)
            continue;
        sources[last].function = name;
        sources[++last] = (struct source){
            symbol, dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL),
            (int)number_of(&scopes[i], DW_AT_call_line)};
    }
    free(scopes);
    free(innermost);
    return last + 1;
}

static void print_source(FILE *out, Dwfl *dwfl, Dwarf_Addr address, struct source source)
{
    Dwarf_Addr start = 0;
    const char *file = file_at(dwfl, address, &start);
    print_function(out, source.function ? source.function : "??");
    fputs(source.file || !file ? " at " : " in ", out);
    print_text(out, source.file ? source.file : file ? file : "", SIZE_MAX);
    if (source.file)
        fprintf(out, ":%d", source.line);
    else
        fprintf(out, "%s0x%" PRIx64, file ? "+" : "", (uint64_t)(address - start));
}

void frames_print(FILE *out, Dwfl *dwfl, const struct frames *frames, size_t first)
{
    unsigned number = 0;
    for (size_t i = first; i < frames->count; i++) {
        const Dwarf_Addr address = frames->at[i].address;
        struct source sources[INLINED_MAX];
        const size_t count = find_sources(dwfl, address, sources);
        for (size_t k = 0; k < count; k++) {
            fprintf(out, "#%u ", number++);
            print_source(out, dwfl, address, sources[k]);
            fputs(frames->at[i].repeats && k + 1 == count ? ", again and again\n" : "\n", out);
        }
        const char *symbol = symbol_at(dwfl, address);
        if (symbol && fnmatch("main?(.*)", symbol, FNM_EXTMATCH) == 0)
            return;
    }
    if (frames->is_cut)
        fputs("and further frames\n", out);
}

void frames_print_place(FILE *out, Dwfl *dwfl, Dwarf_Addr address)
{
    struct source sources[INLINED_MAX];
    find_sources(dwfl, address, sources);
    if (sources->file)
        sources->file = basename(sources->file);
    if (sources->function || sources->file)
        print_source(out, dwfl, address, *sources);
}
