package kafka

import (
	"bytes"
	"context"
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refuse returns a finisher that answers all of a request with one error. If the response has no place for it, the
// connection is closed instead, which is also all that a producer with acks=0 can notice.
func refuse(request kmsg.Request, code *kerr.Error, cause error) finisher {
	return func(context.Context) (kmsg.Response, error) {
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
			return nil, cause
		}
		response := refusal(request, code.Code, cause.Error())
		if bytes.Equal(response.AppendTo(nil), refusal(request, 0, cause.Error()).AppendTo(nil)) {
			return nil, cause
		}
		return response, nil
	}
}

// refusal builds the response in which every part of a request has failed. Kafka's responses mirror their requests,
// with an error code at the top, on each entry, or both. It works for any request, including those without a handler.
func refusal(request kmsg.Request, code int16, message string) kmsg.Response {
	response := request.ResponseKind()
	m := mirror{code: code, message: message}
	m.fill(reflect.ValueOf(response).Elem(), reflect.ValueOf(request).Elem())
	return response
}

type mirror struct {
	code    int16
	message string
}

// fill makes a struct of a response answer a part of a request. That is a struct too, or a bare name or number, which
// the answer's first field of that type repeats.
func (m mirror) fill(answer, asked reflect.Value) {
	isRepeated := false
	for i := range answer.NumField() {
		field, name := answer.Field(i), answer.Type().Field(i).Name
		switch {
		case name == "ErrorCode":
			field.SetInt(int64(m.code))
		case name == "ErrorMessage":
			field.Set(reflect.ValueOf(&m.message))
		case name == "BaseOffset" || name == "Offset":
			field.SetInt(-1)
		case name == "RecordBatches":
			field.SetBytes([]byte{}) // librdkafka cannot read null
		case asked.Kind() != reflect.Struct:
			if !isRepeated && field.Type() == asked.Type() {
				field.Set(asked)
				isRepeated = true
			}
		case isListOfStructs(field):
			m.fillList(field, listAnsweredBy(asked, name))
		case name != "UnknownTags" && field.Kind() != reflect.Slice:
			if same := asked.FieldByName(name); same.IsValid() && same.Type() == field.Type() {
				field.Set(same)
			}
		}
	}
}

func (m mirror) fillList(answers, asked reflect.Value) {
	if asked.Kind() != reflect.Slice || asked.Type() == reflect.TypeFor[[]byte]() {
		return
	}
	if _, hasCode := answers.Type().Elem().FieldByName("ErrorCode"); !hasCode && !hasListOfStructs(answers) {
		return
	}
	answers.Set(reflect.MakeSlice(answers.Type(), asked.Len(), asked.Len()))
	for i := range asked.Len() {
		setDefaults(answers.Index(i))
		m.fill(answers.Index(i), asked.Index(i))
	}
}

// listAnsweredBy returns the list of a request that a response's list of that name answers, if there is one.
func listAnsweredBy(asked reflect.Value, name string) reflect.Value {
	if same := asked.FieldByName(name); same.IsValid() || name != "Results" {
		return same
	}
	for _, field := range asked.Fields() {
		if field.Kind() == reflect.Slice {
			return field
		}
	}
	return reflect.Value{}
}

func isListOfStructs(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct
}

// hasListOfStructs reports whether the entries of a list have lists of their own.
func hasListOfStructs(list reflect.Value) bool {
	for _, field := range reflect.Zero(list.Type().Elem()).Fields() {
		if isListOfStructs(field) {
			return true
		}
	}
	return false
}
