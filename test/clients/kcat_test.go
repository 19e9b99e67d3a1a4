package clients

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestKcat(t *testing.T) {
	t.Parallel()
	require(t, "install kcat", "kcat", "-V")
	testClient(t, allCodecs, func(r *rig) driver { return kcat{r} })
}

type kcat struct{ *rig }

func (k kcat) call(input []byte, args ...string) string {
	k.t.Helper()
	settings := []string{"-b", k.Address}
	if k.Token != "" {
		settings = append(settings,
			"-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location="+k.CAFile,
			"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username=tandem", "-X", "sasl.password="+k.Token,
		)
	}
	return string(k.run(input, "kcat", append(settings, args...)...))
}

// create asks about the topic, since kcat can only have one made on first use.
func (k kcat) create() int {
	k.call(nil, "-L", "-t", topic)
	listing := k.call(nil, "-L")
	if !strings.Contains(listing, fmt.Sprintf("topic %q with 1 partitions", topic)) {
		k.t.Fatalf("the topic is not listed:\n%s", listing)
	}
	return 1
}

func (k kcat) produce(codec string, records []record) {
	k.send(records, "-X", "compression.codec="+codec)
}

// transact only commits, which kcat does at the end of its input.
func (k kcat) transact(_, committed []record) {
	k.send(committed, "-X", "transactional.id=checkout")
}

// send gives all records the headers of the first, as kcat has no others.
func (k kcat) send(records []record, args ...string) {
	for name, value := range records[0].Headers {
		args = append(args, "-H", name+"="+value)
	}
	var lines []byte
	for _, each := range records {
		lines = fmt.Appendf(lines, "%s|%s\n", each.Key, each.Text)
	}
	k.call(lines, append(args, "-P", "-t", topic, "-K", "|")...)
}

func (k kcat) consume(count int) (records []record) {
	// A new group would start at the end.
	output := k.call(nil,
		"-X", "auto.offset.reset=earliest", "-G", group, "-c", strconv.Itoa(count), "-f", `%k|%h|%s\n`, topic,
	)
	for line := range strings.Lines(output) {
		key, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "|")
		header, text, _ := strings.Cut(rest, "|")
		name, value, _ := strings.Cut(header, "=")
		records = append(records, record{key, text, map[string]string{name: value}})
	}
	return records
}
