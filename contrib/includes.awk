# Checks that the includes of the given C files point only downwards:
#   ompi, orte -> mca -> opal;  io -> osc -> team -> coll -> pml -> btl -> rcache -> base;  oob, plm, ras -> base
# where a coll component may make teams too; and that nothing outside a component includes that component's headers.

BEGIN {
    levels("opal mca ompi", layer)
    layer["orte"] = layer["ompi"]
    levels("base rcache btl pml coll team osc io", data_path)
}

function levels(names, table,    list, i) {
    for (i = split(names, list, " "); i > 0; i--)
        table[list[i]] = i
}

# The engine and the registration cache are linked in, so their folders are not components.
function component_of(path,    part) {
    if (split(path, part, "/") < 4 || part[1] != "mca" || part[2] ~ /^(base|pml|rcache)$/)
        return ""
    return part[3] == "base" ? "" : part[2] "/" part[3]
}

function fault(file, header,    from, to) {
    split(file, from, "/")
    split(header, to, "/")
    if (header ~ /(^|\/)\.\.\//)
        return "includes are relative to the root"
    if (!(from[1] in layer))
        return from[1] == "include" && (to[1] in layer) ? "a public header includes a private one" : ""
    if (to[1] == "test" || to[1] == "contrib")
        return "the product does not include from " to[1]
    if (!(to[1] in layer))
        return ""
    if (from[1] != to[1] && layer[from[1]] <= layer[to[1]])
        return from[1] " may not include " to[1]
    if (component_of(header) != "" && component_of(header) != component_of(file))
        return "the headers of " component_of(header) " are its own"
    if (from[1] != "mca" || to[1] != "mca" || from[2] == to[2] || to[2] == "base")
        return ""
    if (component_of(file) ~ /^coll\// && to[2] == "team")
        return ""
    if (!(from[2] in data_path) || !(to[2] in data_path) || data_path[from[2]] < data_path[to[2]])
        return from[2] " may not include " to[2]
    return ""
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split($0, quoted, /["<>]/)
    reason = fault(FILENAME, quoted[2])
    if (reason != "") {
        printf "%s:%d: %s: %s\n", FILENAME, FNR, quoted[2], reason
        status = 1
    }
}

END { exit status }
