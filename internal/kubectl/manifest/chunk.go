package manifest

import (
	"fmt"
	"strings"
)

// chunk is a part of a file that can be parsed alone.
type chunk struct {
	text string
	// line is where it begins.
	line int
}

func (c chunk) where() string { return fmt.Sprintf("line %d", c.line) }

// documents cuts a file at each "---".
func documents(text string) []chunk {
	var docs []chunk
	var start, end int
	first, current := 1, 1
	for line := range strings.Lines(text) {
		if after, isMarker := strings.CutPrefix(line, "---"); isMarker && beginsBlank(after) {
			docs = append(docs, chunk{text: text[start:end], line: first})
			start, first = end+len("---"), current
		}
		end += len(line)
		current++
	}
	return append(docs, chunk{text: text[start:], line: first})
}

// cutItems takes the entries of a top-level "items:" in block style out of a document.
func cutItems(doc chunk) (rest chunk, items []chunk) {
	var outside, item strings.Builder
	var inList bool
	var column int // of the dashes
	endItem := func() {
		if item.Len() > 0 {
			items[len(items)-1].text = item.String()
			item.Reset()
		}
	}

	number := doc.line
	for line := range strings.Lines(doc.text) {
		content := strings.TrimLeft(line, " ")
		indent := len(line) - len(content)
		after, isEntry := strings.CutPrefix(content, "-")
		isFiller := strings.TrimSpace(content) == "" || content[0] == '#'
		switch {
		case inList && isEntry && beginsBlank(after) && (len(items) == 0 || indent == column):
			endItem()
			column = indent
			items = append(items, chunk{line: number})
			item.WriteString(strings.Repeat(" ", indent+1) + after)
		case item.Len() > 0 && (isFiller || indent > column):
			item.WriteString(line)
		default:
			endItem()
			inList = inList && isFiller || strings.TrimRight(line, " \r\n") == "items:"
			outside.WriteString(line)
		}
		number++
	}
	endItem()
	return chunk{text: outside.String(), line: doc.line}, items
}

func beginsBlank(text string) bool { return text == "" || strings.IndexByte(" \t\r\n", text[0]) >= 0 }
