package e2e

import (
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	tandem "github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

const kafkaPage = "docs/kafka.md"

func startWithKafka(t *testing.T) *servertest.Server {
	t.Helper()
	return servertest.Start(t, func(config *tandem.Config) { config.Kafka = "127.0.0.1:0" })
}

func TestKafkaExamples(t *testing.T) {
	_, err := exec.LookPath("kcat")
	if err != nil && os.Getenv("TANDEM_TEST_CLIENTS") != "required" {
		t.Skip("kcat is not installed")
	}
	check(t, err)

	running := startWithKafka(t)
	s := &server{t: t, httpURL: running.HTTPURL(), natsURL: running.NATSURL()}
	page := strings.ReplaceAll(s.addressed(readPage(t, kafkaPage)), "127.0.0.1:9092", running.KafkaAddress())
	blocks := blocksOf(page)
	for _, b := range blocks {
		if b.language == "sh" && regexp.MustCompile(`:9092\b`).MatchString(b.text) {
			t.Fatalf("this could reach a server that is not this test's; write the host as 127.0.0.1:\n%s", b.text)
		}
	}
	s.runShellBlocks(blocks)
}

func TestManualListsEveryKafkaRequest(t *testing.T) {
	_, section, _ := strings.Cut(readPage(t, kafkaPage), "\n## What works\n")
	section, _, _ = strings.Cut(section, "\n## ")
	listed := map[string]string{}
	for _, found := range regexp.MustCompile(`([A-Z]\w+) (\d+(?:-\d+)?)(?:,| \|)`).FindAllStringSubmatch(section, -1) {
		listed[strings.ToLower(found[1])] = found[2]
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(startWithKafka(t).KafkaAddress()))
	check(t, err)
	defer client.Close()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), client)
	check(t, err)
	served := map[string]string{}
	for _, api := range response.ApiKeys {
		if kmsg.Key(api.ApiKey) == kmsg.Produce {
			api.MinVersion = 3 // the earlier versions are listed, but refused
		}
		versions := strconv.Itoa(int(api.MinVersion))
		if api.MaxVersion > api.MinVersion {
			versions += "-" + strconv.Itoa(int(api.MaxVersion))
		}
		served[strings.ToLower(kmsg.NameForKey(api.ApiKey))] = versions
	}
	if !maps.Equal(listed, served) {
		t.Errorf("%s lists\n%v\nbut the server serves\n%v", kafkaPage, listed, served)
	}
}
