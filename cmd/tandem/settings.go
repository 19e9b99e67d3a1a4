package main

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

// addSettingFlags adds a flag for each setting, which stays nil unless its flag is given.
func addSettingFlags[Settings any](
	flags *pflag.FlagSet, settings *Settings, help map[string]string, defaults Settings,
) {
	defaultFields := allFieldsOf(reflect.ValueOf(defaults), "")
	for i, setting := range allFieldsOf(reflect.ValueOf(settings).Elem(), "") {
		value := settingFlag{setting.value}
		flag := flags.VarPF(value, flagName(setting.path), "", help[setting.path])
		if fallback := defaultFields[i]; fallback.value.Kind() == reflect.Pointer && !fallback.value.IsNil() {
			flag.Usage += " (default " + fallback.String() + ")"
		}
		if value.Type() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

func flagName(path string) string { return strings.NewReplacer("_", "-", ".", "-").Replace(path) }

// settingPaths converts names of settings to their JSON paths. It accepts both "backoff-min" and "backoff.min".
func settingPaths(settings any, names []string) ([]string, error) {
	fields := allFieldsOf(reflect.ValueOf(settings), "")
	var known, paths []string
	for _, setting := range fields {
		known = append(known, flagName(setting.path))
	}
	for _, name := range names {
		i := slices.Index(known, flagName(name))
		if i < 0 {
			return nil, core.Unknown("setting", name, known)
		}
		paths = append(paths, fields[i].path)
	}
	return paths, nil
}

// settingFlag is the pflag.Value of one setting. It appends to a list of strings, adds to Kafka's configs, or sets a
// pointer to a number, a boolean, a string or a TextUnmarshaler.
type settingFlag struct{ pointer reflect.Value }

func (f settingFlag) String() string { return "" }

func (f settingFlag) Type() string {
	if f.pointer.Type().Elem().Kind() == reflect.Map {
		return "name=value"
	}
	return strings.ToLower(f.pointer.Type().Elem().Name())
}

func (f settingFlag) Set(text string) error {
	if list, ok := f.pointer.Addr().Interface().(*[]string); ok {
		*list = append(*list, strings.Split(text, ",")...)
		return nil
	}
	if configs, ok := f.pointer.Addr().Interface().(**client.KafkaConfig); ok {
		return addKafkaConfig(configs, text)
	}
	f.pointer.Set(reflect.New(f.pointer.Type().Elem()))
	if custom, ok := f.pointer.Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(text))
	}
	switch target := f.pointer.Elem(); target.Kind() {
	case reflect.String:
		target.SetString(text)
		return nil
	case reflect.Bool:
		on, err := strconv.ParseBool(text)
		target.SetBool(on)
		return err
	default:
		count, err := parseCount(text)
		target.SetInt(int64(count))
		return err
	}
}

func addKafkaConfig(configs **client.KafkaConfig, pair string) error {
	name, value, ok := strings.Cut(pair, "=")
	if !ok {
		return core.Errorf(core.Invalid, "write it as name=value, such as segment.ms=60000")
	}
	if *configs == nil {
		*configs = &client.KafkaConfig{}
	}
	(**configs)[name] = value
	return nil
}
