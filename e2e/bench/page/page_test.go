package page

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func rewrite(t *testing.T, text string, tables ...Table) (path, result string, err error) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, table := range tables {
		if err := table.Write(path); err != nil {
			return path, "", err
		}
	}
	result, err = read(path)
	return path, result, err
}

func TestATableReplacesOnlyItsOwnSection(t *testing.T) {
	const other = "<!-- table: queues-on-3-nodes -->\nkept\n<!-- end -->\n"
	first := Table{Title: "500 queues on 1 node", Header: []string{"A"}, Rows: [][]string{{"1"}}}
	second := Table{Title: "70 queues on 1 node", Header: []string{"A"}, Rows: [][]string{{"2"}}, Notes: []string{"Note."}}
	_, got, err := rewrite(t, "top\n"+other+newMarker+"bottom\n", first, second)
	want := "top\n" + other + "<!-- table: queues-on-1-node -->\n### 70 queues on 1 node\n\n| A |\n| --- |\n| 2 |\n\nNote.\n\n" +
		endMarker + "\n" + newMarker + "bottom\n"
	if err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAPageWithoutItsMarkersIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"prose\n": "has no line",
		"<!-- table: a -->\nprose\n<!-- table: b -->\n" + endMarker + newMarker: "has no end",
	} {
		if _, _, err := rewrite(t, text, Table{Title: "A"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAChartIsDrawnToScale(t *testing.T) {
	path, text, err := rewrite(t, newMarker, Table{Title: "A", Chart: []Panel{{
		Title: "a < b", Bars: []Bar{{Value: 4, High: 4}, {Value: 2, High: 3}},
	}}})
	if err != nil || !strings.Contains(text, "![A](page-a.svg)") {
		t.Fatalf("got %q and %v", text, err)
	}
	svg, err := os.ReadFile(filepath.Join(filepath.Dir(path), "page-a.svg"))
	var drawn struct {
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err == nil {
		err = xml.Unmarshal(svg, &drawn)
	}
	if err != nil || len(drawn.Bars) != 2 || drawn.Bars[0].Width != barWidth || drawn.Bars[1].Width != barWidth/2 {
		t.Errorf("got %+v and %v", drawn, err)
	}
}
