package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/internal/porttest"
)

const kafkaAdvertise = "TANDEM_KAFKA_ADVERTISE"

// service is the part of Compose's model that decides what runs.
type service struct {
	Build               struct{ Context, Dockerfile string }
	Entrypoint, Command []string
	Environment         map[string]string
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

// composeConfig has Compose validate a file and fill in these variables, and no others. That needs no engine.
func composeConfig(t *testing.T, file string, variables ...string) (map[string]service, error) {
	t.Helper()
	argv := []string{"docker-compose"}
	if _, err := exec.LookPath(argv[0]); err != nil {
		argv = []string{"docker", "compose"}
		if command(t, t.TempDir(), argv[0], argv[1], "version").Run() != nil {
			if os.Getenv("TANDEM_TEST_COMPOSE") == "required" {
				t.Fatal("Docker Compose is not installed")
			}
			t.Skip("Docker Compose is not installed")
		}
	}
	path, err := filepath.Abs(filepath.Join(repository, file))
	check(t, err)
	var stderr bytes.Buffer
	cmd := command(
		t,
		t.TempDir(),
		argv[0],
		append(argv[1:], "--file", path, "--env-file", os.DevNull, "config", "--format", "json")...)
	cmd.Env, cmd.Stderr = append(cmd.Env, variables...), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}
	var model struct{ Services map[string]service }
	check(t, json.Unmarshal(output, &model))
	return model.Services, nil
}

// project runs a Compose file's services as processes. It changes only their addresses and paths.
type project struct {
	t          *testing.T
	image      image
	containers map[string]*server
	// addresses has a loopback address for each SERVICE:PORT, and published one for each port of the host.
	addresses, published map[string]string
}

func composeUp(t *testing.T, file string, variables ...string) *project {
	t.Helper()
	services, err := composeConfig(t, file, variables...)
	check(t, err)
	p := &project{
		t:          t,
		image:      buildImage(t),
		containers: map[string]*server{},
		addresses:  map[string]string{},
		published:  map[string]string{},
	}
	root, err := filepath.Abs(repository)
	check(t, err)
	var volumes []string
	for name, s := range services {
		if s.Build.Context != root || s.Build.Dockerfile != "Dockerfile" || s.Entrypoint != nil {
			t.Fatalf("%s does not run the repository's image as it is: %+v", name, s)
		}
		if len(s.Volumes) != 1 || s.Volumes[0].Type != "volume" || slices.Contains(volumes, s.Volumes[0].Source) {
			t.Fatalf("%s needs one volume of its own, and has %+v", name, s.Volumes)
		}
		volumes = append(volumes, s.Volumes[0].Source)
		p.create(name, s, services)
	}
	for _, container := range p.containers {
		container.start()
	}
	for name := range p.containers {
		p.awaitHealthy(name)
	}
	return p
}

func (p *project) create(name string, s service, services map[string]service) {
	container, open := newServer(p.t), map[string]bool{}
	localize := func(text string) string {
		if variable, path, isPath := strings.Cut(text, "=/"); isPath && "/"+path == s.Volumes[0].Target {
			return variable + "=" + container.data
		} else if isPath {
			return variable + "=" + filepath.Join(p.image.root, path)
		}
		return regexp.MustCompile(`[\w.-]*:\d+`).ReplaceAllStringFunc(text, func(address string) string {
			host, port, _ := strings.Cut(address, ":")
			open[port] = open[port] || host == "0.0.0.0"
			if host == "0.0.0.0" || host == "127.0.0.1" {
				host = name
			} else if _, known := services[host]; !known {
				p.t.Fatalf("%s: %s names no service", name, address)
			}
			return p.address(host, port)
		})
	}
	if s.Command == nil {
		s.Command = p.image.command
	}
	container.argv = []string{p.image.program(p.image.entrypoint[0])}
	for _, word := range slices.Concat(p.image.entrypoint[1:], s.Command) {
		container.argv = append(container.argv, localize(word))
	}
	for _, setting := range p.image.environment {
		container.environment = append(container.environment, localize(setting))
	}
	for variable, value := range s.Environment {
		if variable != kafkaAdvertise {
			container.environment = append(container.environment, localize(variable+"="+value))
		}
	}
	for _, port := range s.Ports {
		if port.HostIP != "127.0.0.1" || !open[fmt.Sprint(port.Target)] || p.published[port.Published] != "" {
			p.t.Fatalf("%s: %+v is beyond loopback, leads to no listener, or is taken", name, port)
		}
		p.published[port.Published] = p.address(name, fmt.Sprint(port.Target))
	}
	// This one address is as the host sees it.
	advertised := p.published[strings.TrimPrefix(s.Environment[kafkaAdvertise], "127.0.0.1:")]
	if advertised != p.address(name, "9092") {
		p.t.Fatalf("%s: %s is not where its port 9092 is published", name, kafkaAdvertise)
	}
	container.environment = append(container.environment, kafkaAdvertise+"="+advertised)
	p.containers[name] = container
}

func (p *project) address(service, port string) string {
	key := service + ":" + port
	if p.addresses[key] == "" {
		p.addresses[key] = porttest.Reserve(p.t)
	}
	return p.addresses[key]
}

// exec runs a command as "docker compose exec" would.
func (p *project) exec(service string, argv ...string) (string, error) {
	container := p.containers[service]
	cmd := command(p.t, container.dir, p.image.program(argv[0]), argv[1:]...)
	cmd.Env = container.environment
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s in %s: %w: %s", argv, service, err, output)
	}
	return string(output), err
}

func (p *project) run(service, line string) string {
	p.t.Helper()
	output, err := p.exec(service, strings.Fields(line)...)
	check(p.t, err)
	return output
}

func (p *project) awaitHealthy(service string) {
	p.t.Helper()
	eventually(p.t, service+" is healthy", func() error {
		_, err := p.exec(service, p.image.health...)
		return err
	})
}

// expect fails unless a GET from a port of the host gives that text.
func (p *project) expect(port, path, text string) {
	p.t.Helper()
	response, err := http.Get("http://" + p.published[port] + path)
	check(p.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || !strings.Contains(string(body), text) {
		p.t.Errorf("GET %s on port %s lacks %s (%v):\n%s", path, port, text, err, body)
	}
}

// expectByKafka fails unless a Kafka client that starts at a port of the host finds that text first in a topic.
func (p *project) expectByKafka(port, topic, text string) {
	p.t.Helper()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(p.published[port]), kgo.ConsumeTopics(topic))
	check(p.t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(p.t.Context(), maxWait)
	defer cancel()
	fetches := consumer.PollFetches(ctx)
	check(p.t, fetches.Err())
	if got := string(fetches.Records()[0].Value); got != text {
		p.t.Errorf("a Kafka client on port %s got %q, want %q", port, got, text)
	}
}

func TestComposeGivesOneNodeThatKeepsItsData(t *testing.T) {
	t.Parallel()
	p := composeUp(t, "docker-compose.yml")
	p.expect("4280", "/", "<title>Tandem")
	p.run("tandem", "tandem log create orders")
	p.run("tandem", "tandem publish --log orders kept")

	node := p.containers["tandem"]
	node.terminate()
	if _, err := p.exec("tandem", p.image.health...); err == nil {
		t.Error("the health check passes without a server")
	}
	// A new container has only the volume of the old one.
	node.dir = t.TempDir()
	node.start()
	p.awaitHealthy("tandem")
	p.expect("4280", "/v1/logs/orders/messages", `"text":"kept"`)
	p.expectByKafka("9092", "orders", "kept")
}

func TestComposePassesOnTheToken(t *testing.T) {
	t.Parallel()
	p := composeUp(t, "docker-compose.yml", "TANDEM_TOKEN=the-token-of-this-test")
	p.expect("4280", "/v1/logs", `"kind":"unauthorized"`)
	p.run("tandem", "tandem log create orders")
}

func TestComposeGivesThreeNodesThatShareTheirData(t *testing.T) {
	t.Parallel()
	const file = "docker-compose.cluster.yml"
	if _, err := composeConfig(t, file); err == nil || !strings.Contains(err.Error(), "TANDEM_CLUSTER_SECRET") {
		t.Errorf("without a secret: %v", err)
	}
	p := composeUp(t, file, "TANDEM_CLUSTER_SECRET=the-secret-of-this-test")
	p.run("n1", "tandem log create orders")
	p.run("n2", "tandem publish --log orders shared")
	for _, port := range []string{"4280", "4281", "4282"} {
		p.expect(port, "/", "<title>Tandem")
		p.expect(port, "/v1/cluster", `"size":3`)
		p.expect(port, "/v1/logs/orders/messages", `"text":"shared"`)
	}
	for _, port := range []string{"9092", "9093", "9094"} {
		p.expectByKafka(port, "orders", "shared")
	}
}
