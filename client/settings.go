package client

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// encodeSettings returns settings as JSON. The server resets a setting that is null, so nil settings are left out,
// except for those named in reset.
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
	addOmitted(fields, reflect.TypeOf(settings))
	nilSettings := dropNulls(fields, "", reset)
	slices.Sort(nilSettings)
	for _, name := range reset {
		if !slices.Contains(nilSettings, name) {
			return nil, core.Errorf(Invalid, "%s cannot be reset; name a setting that is not also given: %s",
				core.Quote(name), strings.Join(nilSettings, ", "))
		}
	}
	return json.Marshal(fields)
}

// addOmitted adds a null for each setting that JSON leaves out when it is nil, so that those can be reset too.
func addOmitted(fields map[string]any, settings reflect.Type) {
	for _, f := range reflect.VisibleFields(settings) {
		name, isOmitted := strings.CutSuffix(f.Tag.Get("json"), ",omitempty")
		if isOmitted && f.Type.Kind() == reflect.Pointer && fields[name] == nil {
			fields[name] = nil
		}
	}
}

// dropNulls deletes the null fields whose paths are not in keep. It returns the paths of all nulls, deleted or not.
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
