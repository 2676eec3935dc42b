# usage: awk -F , -f plot.awk results.csv
# Draws Weft's lead in each cell as a bar on a logarithmic scale, in SVG.

BEGIN { LEFT = 250; WIDTH = 480; TOP = 56; ROW = 17; low = 0.5; high = 4 }

NR == 1 {
    lead_column = NF - 1
    next
}

# A sweep would swamp the other suites, which come before it.
$lead_column != "" && ($1 != "sweep" || !rows || suite[rows] == "sweep") {
    if ($1 != suite[rows])
        heading[++rows] = $1
    suite[++rows] = $1
    lead[rows] = $lead_column + 0
    peer[rows] = $(lead_column - 1)
    split($0, quoted, "\"")
    label[rows] = quoted[2]
    while (lead[rows] > high) high *= 2
    while (lead[rows] < low) low /= 2
}

function x_of(ratio) {
    return LEFT + WIDTH * log(ratio / low) / log(high / low)
}

function text(x, y, attributes, words) {
    printf "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, words
}

function bar(row, y,    from, to) {
    from = x_of(lead[row] < 1 ? lead[row] : 1)
    to = x_of(lead[row] < 1 ? 1 : lead[row])
    text(LEFT - 8, y + 11, "text-anchor=\"end\"", label[row])
    printf "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"12\" fill=\"%s\"/>\n", from, y + 1, to - from,
        lead[row] < 1 ? "#c8553d" : "#2a6f97"
    text(to + 5, y + 11, "", sprintf("%.2f&#215; <tspan fill=\"#777\">%s</tspan>", lead[row], peer[row]))
}

END {
    bottom = TOP + rows * ROW
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"12\">\n",
        LEFT + WIDTH + 140, bottom + 12
    print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>"
    text(12, 22, "font-size=\"15\" font-weight=\"bold\"", "Weft's lead over the best peer in each cell (right of 1&#215; is ahead)")
    for (tick = low; tick <= high; tick *= 2) {
        printf "<path d=\"M%.1f %dV%d\" stroke=\"%s\"/>\n", x_of(tick), TOP - 4, bottom, tick == 1 ? "#333" : "#ddd"
        text(x_of(tick), TOP - 9, "text-anchor=\"middle\" fill=\"#555\"", tick "&#215;")
    }
    for (row = 1; row <= rows; row++) {
        if (row in heading)
            text(12, TOP + row * ROW - 4, "font-weight=\"bold\"", heading[row])
        else
            bar(row, TOP + (row - 1) * ROW)
    }
    print "</svg>"
}
