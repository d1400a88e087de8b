package page

import (
	"bytes"
	"html/template"
	"math"
	"os"
)

// A Panel is a group of bars on one scale, which starts at zero. The first bar is set off from the others.
type Panel struct {
	Title string
	Bars  []Bar
}

// A Bar is a median, with the lowest and the highest run.
type Bar struct {
	Name, Label      string
	Value, Low, High float64
}

// The layout, in pixels. Panels stand in two columns.
const (
	panelWidth, nameWidth, barWidth = 490, 245, 180
	rowHeight, panelGap             = 22, 16
)

var chartTemplate = template.Must(template.New("").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {{.Width}} {{.Height}}" width="{{.Width}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
{{- range .Titles}}
<text x="{{.X}}" y="{{.Y}}" font-size="13" font-weight="bold">{{.Text}}</text>
{{- end}}
{{- range .Bars}}
<g transform="translate({{.X}} {{.Y}})">
<text x="-8" text-anchor="end">{{.Name}}</text>
<rect y="-12" width="{{.Value}}" height="16" fill="{{.Colour}}"/>
<path d="M{{.Low}} -4H{{.High}}" stroke="#000"/>
<text x="{{.High}}" dx="6">{{.Label}}</text>
</g>
{{- end}}
</svg>
`))

type placedText struct {
	X, Y int
	Text string
}

type placedBar struct {
	Bar    // in pixels
	X, Y   int
	Colour string
}

func writeChart(path string, panels []Panel) error {
	chart := struct {
		Width, Height int
		Titles        []placedText
		Bars          []placedBar
	}{Width: 2 * panelWidth}
	top := 0
	for i, panel := range panels {
		if i%2 == 0 {
			top = chart.Height
		}
		x, y := i%2*panelWidth, top+rowHeight
		chart.Titles = append(chart.Titles, placedText{x + panelGap, y, panel.Title})
		highest := math.SmallestNonzeroFloat64
		for _, bar := range panel.Bars {
			highest = max(highest, bar.High)
		}
		pixels := func(value float64) float64 { return math.Round(value / highest * barWidth) }
		colour := "#2f7ed8"
		for _, bar := range panel.Bars {
			y += rowHeight
			bar.Value, bar.Low, bar.High = pixels(bar.Value), pixels(bar.Low), pixels(bar.High)
			chart.Bars, colour = append(chart.Bars, placedBar{bar, x + nameWidth, y, colour}), "#b4b9c0"
		}
		chart.Height = max(chart.Height, y+panelGap)
	}
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, chart); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
