package scenario

import (
	"reflect"
	"slices"
	"strings"

	"tercet/spelling"
)

// nearestKey prefers a key of the same name in another table, since a key that is typed below a table's header belongs
// to that table, which is easy to forget.
func nearestKey(unknown []string) string {
	known := keysOf(reflect.TypeFor[Plan](), "")
	for from := range unknown {
		if rest := strings.Join(unknown[from:], "."); slices.Contains(known, rest) {
			return rest + ", outside this table"
		}
	}
	return spelling.Nearest(strings.Join(unknown, "."), known)
}

func keysOf(table reflect.Type, prefix string) (keys []string) {
	if table.Kind() == reflect.Slice {
		table = table.Elem()
	}
	if table.Kind() != reflect.Struct {
		return nil
	}
	for field := range table.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
			keys = append(append(keys, prefix+name), keysOf(field.Type, prefix+name+".")...)
		}
	}
	return keys
}
