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
// They share its text, and so still have their dashes.
func cutItems(doc chunk) (rest chunk, items []chunk) {
	var outside strings.Builder
	var inList, inItem bool
	var column int     // of the dashes
	var start, end int // of the last item, and of the current line

	number := doc.line
	for line := range strings.Lines(doc.text) {
		end += len(line)
		content := strings.TrimLeft(line, " ")
		indent := len(line) - len(content)
		after, isEntry := strings.CutPrefix(content, "-")
		isFiller := strings.TrimSpace(content) == "" || content[0] == '#'
		switch {
		case inList && isEntry && beginsBlank(after) && (len(items) == 0 || indent == column):
			inItem, column, start = true, indent, end-len(line)
			items = append(items, chunk{text: line, line: number})
		case inItem && (isFiller || indent > column):
			items[len(items)-1].text = doc.text[start:end]
		default:
			inItem = false
			inList = inList && isFiller || strings.TrimRight(line, " \r\n") == "items:"
			outside.WriteString(line)
		}
		number++
	}
	return chunk{text: outside.String(), line: doc.line}, items
}

func beginsBlank(text string) bool { return text == "" || strings.IndexByte(" \t\r\n", text[0]) >= 0 }
