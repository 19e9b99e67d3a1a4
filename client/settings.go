package client

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// encodeSettings leaves out the nil settings, because the server takes a null
// as an order to reset. Only those named in reset stay null.
func encodeSettings(settings any, reset []string) ([]byte, error) {
	whole, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(whole))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return nil, err
	}
	nilSettings := dropNulls(fields, "", reset)
	slices.Sort(nilSettings)
	for _, name := range reset {
		if !slices.Contains(nilSettings, name) {
			return nil, core.Errorf(Invalid, "%s cannot be reset; name a setting that is not also given: %s", core.Quote(name), strings.Join(nilSettings, ", "))
		}
	}
	return json.Marshal(fields)
}

// dropNulls returns the path of every null that it met, kept or not.
func dropNulls(fields map[string]any, prefix string, keep []string) (nulls []string) {
	for name, value := range fields {
		if nested, ok := value.(map[string]any); ok {
			nulls = append(nulls, dropNulls(nested, prefix+name+".", keep)...)
			if len(nested) == 0 {
				delete(fields, name)
			}
		} else if value == nil {
			nulls = append(nulls, prefix+name)
			if !slices.Contains(keep, prefix+name) {
				delete(fields, name)
			}
		}
	}
	return nulls
}
