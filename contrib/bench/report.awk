# usage: CSV=FILE awk -f report.awk SUITES FS=, SAMPLES
# Prints compare's tables and summary, and writes the medians to FILE. A sample is
#   suite,setting,ranks,benchmark,bytes,unit,placement,contender,value

FNR == NR {
    if ($1 == "goal") {
        goal[$2] = $3
        least_goal[$2] = NF > 3 ? $4 : 0.9
    }
    next
}

{
    cell = $1 "," $2 "," $3 "," $4 "," $5 "," $6 "," $7
    if (!(cell in is_cell))
        is_cell[cells[++cell_count] = cell] = 1
    if (!($8 in is_contender))
        is_contender[contenders[++contender_count] = $8] = 1
    plays[$1, $8] = 1
    # Kept in order, for the median.
    for (i = ++count[cell, $8]; i > 1 && value[cell, $8, i - 1] > $9 + 0; i--)
        value[cell, $8, i] = value[cell, $8, i - 1]
    value[cell, $8, i] = $9 + 0
}

function median(cell, name,    n) {
    n = count[cell, name]
    return n ? (value[cell, name, int((n + 1) / 2)] + value[cell, name, int(n / 2) + 1]) / 2 : ""
}

function figure(x) {
    return x == "" ? "-" : sprintf(x < 10 ? "%.3f" : x < 1000 ? "%.1f" : "%.0f", x)
}

function size_text(bytes) {
    if (bytes == 0)
        return ""
    return bytes % 1048576 == 0 ? bytes / 1048576 " MiB" : bytes % 1024 == 0 ? bytes / 1024 " KiB" : bytes " B"
}

# How many times better the first figure is than the second.
function times_better(a, b, unit) {
    return unit == "MB/s" ? a / b : b / a
}

function best_peer(cell, unit,    c, name, best) {
    for (c = 1; c <= contender_count; c++) {
        name = contenders[c]
        if (name != "weft" && name != "floor" && median(cell, name) + 0 > 0 &&
            (best == "" || times_better(median(cell, name), median(cell, best), unit) > 1))
            best = name
    }
    return best
}

function start_suite(suite,    c) {
    suites[++suite_count] = suite
    printf "\n%-34s %5s %5s", suite, "unit", "cores"
    for (c = 1; c <= contender_count; c++)
        if ((suite, contenders[c]) in plays)
            printf " %11s", contenders[c]
    printf " %7s\n", "lead"
}

function score(suite, label, lead) {
    scored[suite]++
    log_sum[suite] += log(lead < 4 || goal[suite] > 4 ? lead : 4)
    if (scored[suite] == 1 || lead < least[suite]) {
        least[suite] = lead
        least_label[suite] = label
    }
}

# A cliff: twice the bytes move at under 0.7 of the rate.
function look_for_cliff(part, own, label,    rate) {
    rate = part[6] == "MB/s" ? own : part[5] / own
    if (part[4] == previous_benchmark && rate < 0.7 * previous_rate)
        notes = notes sprintf("cliff: %s runs at %.2f of the rate of half that size\n", label, rate / previous_rate)
    previous_benchmark = part[4]
    previous_rate = rate
}

function report_cell(cell,    part, label, own, best, lead, c, row) {
    split(cell, part, ",")
    if (part[1] != suites[suite_count])
        start_suite(part[1])
    label = part[4] " " size_text(part[5])
    sub(/ $/, "", label)
    if (part[2] == "tcp" && part[1] !~ /tcp/)
        label = label ", tcp"
    if (part[3] > 2 || part[2] == "launch")
        label = label ", " part[3] (part[2] == "hosts" ? " on hosts" : " ranks")
    own = median(cell, "weft")
    best = best_peer(cell, part[6])
    if (own + 0 > 0 && best != "")
        score(part[1], label, lead = times_better(own, median(cell, best), part[6]))
    else
        unscored[part[1]]++
    if (part[1] == "sweep" && own + 0 > 0)
        look_for_cliff(part, own, label)
    if (own + 0 > 0 && count[cell, "floor"] && part[6] == "us")
        notes = notes sprintf("floor: %s over %s takes %.0f ns more than the bare machine (%.2fx)\n", label,
            part[2], 1000 * (own - median(cell, "floor")), own / median(cell, "floor"))

    printf "%-34s %5s %5s", label, part[6], part[7]
    for (c = 1; c <= contender_count; c++) {
        row = row "," median(cell, contenders[c])
        if ((part[1], contenders[c]) in plays)
            printf " %11s", (contenders[c] == best ? "*" : "") figure(median(cell, contenders[c]))
    }
    printf " %7s\n", lead == "" ? "-" : sprintf("%.2fx", lead)
    print cell row "," best "," lead "," "\"" label "\"" > csv
}

function summarise(suite,    mean, verdict) {
    if (!scored[suite]) {
        printf "%-12s nothing to compare\n", suite
        return
    }
    mean = exp(log_sum[suite] / scored[suite])
    verdict = unscored[suite] ? "incomplete" : mean >= goal[suite] && least[suite] >= least_goal[suite] ? "met" : "short"
    printf "%-12s %6.2fx %5.2fx  %-10s %6.2fx  %s\n", suite, mean, goal[suite], verdict, least[suite], least_label[suite]
}

END {
    csv = ENVIRON["CSV"]
    printf "suite,setting,ranks,benchmark,bytes,unit,placement" > csv
    for (i = 1; i <= contender_count; i++)
        printf ",%s", contenders[i] > csv
    print ",best_peer,lead,label" > csv
    for (i = 1; i <= cell_count; i++)
        report_cell(cells[i])
    printf "\n* the best peer; cores: their placement, as nanoseconds to pass a cache line\n%s\n", notes
    printf "%-12s %7s %6s  %-10s %7s\n", "suite", "lead", "goal", "", "least"
    for (i = 1; i <= suite_count; i++)
        summarise(suites[i])
}
