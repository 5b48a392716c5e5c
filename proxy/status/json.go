package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// JSON encodes a value of this program's own, and ends the line. It escapes more than
// JSON demands, so that no name can steer a terminal or reorder the text around it.
func JSON[T any](value T, indent string) (text []byte) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // none of those types can fail
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			text = append(text, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	return text
}
