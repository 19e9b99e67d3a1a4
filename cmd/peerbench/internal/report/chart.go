package report

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/bench"
)

// The chart's measures, in pixels.
const (
	chartWidth = 780
	margin     = 16
	barsLeft   = 220
	longestBar = 450
	barHeight  = 14
	lineHeight = 20
)

// The chart paints its own background, so it is readable on a page whose theme is not the system's.
const chartStyle = `<style>
svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --tandem: #0969da; --peer: #818b98; ` +
	`font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { ` +
	`svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --tandem: #4493f8; --peer: #6e7681 } }
text { fill: var(--ink) }
.paper { fill: var(--paper) }
.note { fill: var(--faint); font-weight: 400 }
.heading { font-weight: 600 }
.tandem { fill: var(--tandem) }
.peer { fill: var(--peer) }
.floor { fill: none; stroke: var(--peer); stroke-dasharray: 3 2 }
</style>`

// Chart draws the throughput section as an SVG, with a panel for each workload.
func Chart(r *Results) string {
	var body strings.Builder
	y := margin + barHeight
	const note = "Messages a second, synced unless marked. Each panel has its own scale. " +
		"The floor is a bare HTTP server."
	fmt.Fprintf(&body, `<text x="%d" y="%d" class="note">%s</text>`+"\n", margin, y, note)
	for _, workload := range bench.Workloads() {
		rows := r.column(Throughput, workload, (*Row).measured)
		if len(rows) == 0 {
			continue
		}
		slices.SortStableFunc(rows, func(a, b *Row) int { return cmp.Compare(b.median(rate), a.median(rate)) })
		y += lineHeight + margin
		fmt.Fprintf(&body, `<text x="%d" y="%d" class="heading">%s <tspan dx="6" class="note">%s</tspan></text>`+"\n",
			margin, y, workload, traffic(workload))
		for _, row := range rows {
			y += lineHeight
			drawBar(&body, row, y, max(1, int(longestBar*row.median(rate)/rows[0].median(rate))))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`viewBox="0 0 %[1]d %[2]d" role="img">
<title>Messages a second of Tandem and other brokers</title>
%s
<rect width="100%%" height="100%%" rx="6" class="paper"/>
%s</svg>
`, chartWidth, y+margin, chartStyle, &body)
}

func drawBar(body *strings.Builder, row *Row, baseline, length int) {
	const gap, descent = 8, 2
	class := "peer"
	if row.isTandem() {
		class = "tandem"
	} else if row.isFloor() {
		class = "floor"
	}
	fmt.Fprintf(body, `<text x="%d" y="%d" text-anchor="end">%s</text>`,
		barsLeft-gap, baseline, html.EscapeString(label(row)))
	fmt.Fprintf(body, `<rect x="%d" y="%d" width="%d" height="%d" class="%s"/>`,
		barsLeft, baseline-barHeight+descent, length, barHeight, class)
	fmt.Fprintf(body, `<text x="%d" y="%d">%s</text>`+"\n", barsLeft+length+gap, baseline, number(row.median(rate)))
}
