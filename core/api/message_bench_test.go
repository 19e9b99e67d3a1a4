package api_test

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
)

// BenchmarkMessages takes 1,000 messages through each form.
func BenchmarkMessages(b *testing.B) {
	for name, fields := range map[string]string{
		"bare": "", "keyed": `"key":"customer-17",`,
		"headers": `"key":"customer-17","headers":{"region":"eu","source":"shop"},`,
	} {
		lines := []byte(strings.Repeat(`{`+fields+`"value":{"id":17,"total":150,"note":"by Friday"}}`, 1000))
		var request api.BatchRequest
		if err := api.Bind(lines, &request, limits()); err != nil {
			b.Fatal(err)
		}
		binary := append([]byte(api.BatchMagic), request.Messages.Data...)
		run := api.Run{Mode: api.LogMode, Source: "a", Count: request.Messages.Len(), Records: request.Messages.Data}
		messages := api.Messages{Runs: []api.Run{run}}
		var buffer []byte
		for step, do := range map[string]func(){
			"ParseJSON":   func() { _ = api.Bind(lines, new(api.BatchRequest), limits()) },
			"ParseBinary": func() { _, _ = api.ParseBinaryBatch(binary, limits()) },
			"WriteJSON":   func() { buffer = run.AppendMessages(buffer[:0], ',') },
			"Decode":      func() { messages.All(func(*api.Delivery) bool { return true }) },
		} {
			b.Run(step+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					do()
				}
			})
		}
	}
}
