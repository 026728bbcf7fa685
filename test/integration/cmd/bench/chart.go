package main

import (
	"bytes"
	"fmt"
	"html"
)

// draw shows each figure as a share of upstream's.
func draw(results []comparison) []byte {
	const left, width, top, step = 16.0, 620.0, 52, 50
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", top+step*len(results))
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="16" y="24" font-weight="bold">slicekeeper (blue) as a share of upstream (grey). Shorter is better.</text>` + "\n")
	for i, c := range results {
		y := top + i*step
		scale := width / max(1, c.ratio())
		fmt.Fprintf(&svg, `<text x="%g" y="%d">%s: <tspan font-weight="bold">%s</tspan></text>`+"\n", left, y, html.EscapeString(c.work), figure(c.ours, c.unit))
		fmt.Fprintf(&svg, `<rect x="%g" y="%d" width="%.1f" height="18" fill="#d5d8dc"/>`+"\n", left, y+6, scale)
		fmt.Fprintf(&svg, `<rect x="%g" y="%d" width="%.1f" height="12" fill="#2166ac"/>`+"\n", left, y+9, max(1, scale*c.ratio()))
		fmt.Fprintf(&svg, `<text x="%g" y="%d" fill="#555">%s</text>`+"\n", left+width+10, y+20, figure(c.theirs, c.unit))
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
