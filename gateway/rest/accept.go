package rest

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core/api"
)

// smallestCompressed is the size from which answers are compressed. Smaller ones fit in a packet or two anyway.
const smallestCompressed = 1 << 10

// weightOf returns the weight, or q, that the lines of an Accept or Accept-Encoding header give (RFC 9110, 12.4.2) to
// the first of names that they list. Pass names in order from the most specific to the widest wildcard.
func weightOf(lines []string, names ...string) (weight float64, listed bool) {
	for _, name := range names {
		for _, line := range lines {
			for item := range strings.SplitSeq(line, ",") {
				offered, parameters, _ := strings.Cut(item, ";")
				if strings.EqualFold(strings.TrimSpace(offered), name) {
					return weightIn(parameters), true
				}
			}
		}
	}
	return 0, false
}

func weightIn(parameters string) float64 {
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, value, _ := strings.Cut(parameter, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "q") {
			continue
		}
		if weight, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil {
			return weight
		}
	}
	return 1
}

// chooseBinary reports whether to send an answer's binary form, and notes in Vary that there was a choice.
// A wildcard stands for that form only where JSON is refused.
func chooseBinary(w http.ResponseWriter, r *http.Request, answer any) bool {
	if !api.HasBinaryForm(answer) {
		return false
	}

	w.Header().Add("Vary", "Accept")
	accepted := r.Header["Accept"]
	json, _ := weightOf(accepted, jsonType, "application/*", "*/*")
	if binary, named := weightOf(accepted, api.BinaryType); named {
		return binary > 0 && binary >= json
	}
	others, _ := weightOf(accepted, "application/*", "*/*")
	return json == 0 && others > 0
}

// chooseCoding returns the content coding for an answer of that size, or "" for none, and notes in Vary that there
// was a choice. At equal weights it prefers zstd to gzip and gzip to none, but only if the client names the coding.
func chooseCoding(w http.ResponseWriter, r *http.Request, size int) (chosen string) {
	accepted := r.Header["Accept-Encoding"]
	best, listed := weightOf(accepted, "identity", "*")
	mustCompress := listed && best == 0
	if size < smallestCompressed && !mustCompress {
		return ""
	}

	w.Header().Add("Vary", "Accept-Encoding")
	others, _ := weightOf(accepted, "*")
	for _, names := range [][]string{{"gzip", "x-gzip"}, {"zstd"}} {
		weight, named := weightOf(accepted, names...)
		if !named {
			weight = others
		}
		if weight > best || named && weight > 0 && weight == best {
			chosen = names[0]
			best = weight
		}
	}
	return chosen
}
