package apitest

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tandem-mq/tandem/core"
)

func (w *world) pack(coding, text string) string {
	var out bytes.Buffer
	var writer io.WriteCloser = gzip.NewWriter(&out)
	var err error
	if coding == "zstd" {
		writer, err = zstd.NewWriter(&out)
		w.must(err)
	}
	_, err = io.WriteString(writer, text)
	w.must(err)
	w.must(writer.Close())
	return out.String()
}

func (w *world) unpack(coding, packed string) string {
	var reader io.Reader = strings.NewReader(packed)
	var err error
	switch coding {
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "zstd":
		reader, err = zstd.NewReader(reader, zstd.WithDecoderConcurrency(1))
	}
	w.must(err)
	plain, err := io.ReadAll(reader)
	w.must(err)
	return string(plain)
}

func TestARequestMayBeCompressed(t *testing.T) {
	const limit = 1 << 16
	c := onlyProtocol(t, overREST, withLimits(func(limits *core.Limits) { limits.RequestBytes = limit }))
	for _, coding := range []string{"gzip", "zstd"} {
		header, publish := "Content-Encoding: "+coding, "POST /v1/logs/"+coding+"/messages"
		c.curl("PUT /v1/logs/"+coding, c.pack(coding, `{"dedup_window":"1h"}`), header).has(`{"dedup_window":"1h"}`)
		c.curl("POST /v1/logs/"+coding+"/batch", c.pack(coding, `[{"value":1}]`), header).ok()
		largest := c.pack(coding, strings.Repeat("x", limit))
		c.curl(publish, largest, header).ok()
		c.curl(publish, c.pack(coding, strings.Repeat("x", limit+1)), header).fails("too_large", "after decompression")
		c.curl(publish, c.pack(coding, strings.Repeat("x", 64*limit)), header).fails("too_large", "after decompression")
		for _, broken := range []string{largest[:len(largest)-1], largest[:len(largest)/2], largest[:2], "plain text"} {
			c.curl(publish, broken, header).fails("invalid", coding)
		}
		c.contents("logs", coding).has(`{"messages":[{"value":1},` + textOf(limit) + `]}`)
	}
	c.curl("POST /v1/logs/gzip/messages", "x", "Content-Encoding: br").fails("invalid", "gzip", "zstd")
}

func TestAnAnswerIsCompressedOnlyAsAsked(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, 100)
	plain := c.do("logs.read", "a", "").json
	for accepted, want := range map[string]string{
		"": "", "br": "", "gzip": "gzip", "zstd": "zstd", "gzip, deflate, br, zstd": "zstd",
		"GZIP;q=0.5, zstd; q=0": "gzip", "gzip;q=0": "",
	} {
		got := c.curl("GET /v1/logs/a/messages", "", "Accept-Encoding: "+accepted)
		if coding := got.header.Get("Content-Encoding"); coding != want || c.unpack(coding, got.json) != plain {
			t.Errorf("accepting %q gave the coding %q and %d bytes; want %q and the same answer", accepted, coding,
				len(got.json), want)
		}
	}
}
