package clients

import (
	"encoding/json"
	"os"
	"testing"
)

func TestConfluentKafkaForPython(t *testing.T) {
	t.Parallel()
	// Debian's packages are for its own Python, which may not be the first on PATH.
	const python = "/usr/bin/python3"
	require(t, "install python3-confluent-kafka", python, "-c", "import confluent_kafka")
	testClient(t, allCodecs, func(r *rig) driver { return script{r, python, "confluent.py"} })
}

func TestKafkaJS(t *testing.T) {
	t.Parallel()
	require(t, "install Node.js, and run npm ci in test/clients", "node", "-e", "require('kafkajs')")
	// Its other codecs are plug-ins.
	testClient(t, []string{"none", "gzip"}, func(r *rig) driver { return script{r, "node", "kafkajs.js"} })
}

// script drives a program that reads one step as JSON, and prints the records that it has consumed as JSON.
type script struct {
	*rig
	interpreter, file string
}

type step struct {
	endpoint
	Action     string   `json:"action"`
	Topic      string   `json:"topic"`
	Group      string   `json:"group"`
	Partitions int      `json:"partitions"`
	Codec      string   `json:"codec"`
	Count      int      `json:"count"`
	Records    []record `json:"records"`
	Aborted    []record `json:"aborted"`
}

func (s script) do(next step) []byte {
	s.t.Helper()
	// Having seen this, go test does not reuse a result once the script has changed.
	_, err := os.Stat(s.file)
	s.must(err)
	next.endpoint, next.Topic, next.Group = s.endpoint, topic, group
	return s.run(s.encode(next), s.interpreter, s.file)
}

func (s script) create() int {
	s.do(step{Action: "create", Partitions: partitions})
	return partitions
}

func (s script) produce(codec string, records []record) {
	s.do(step{Action: "produce", Codec: codec, Records: records})
}

func (s script) transact(aborted, committed []record) {
	s.do(step{Action: "transact", Aborted: aborted, Records: committed})
}

func (s script) consume(count int) (records []record) {
	s.must(json.Unmarshal(s.do(step{Action: "consume", Count: count}), &records))
	return records
}
