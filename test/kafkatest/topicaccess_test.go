package kafkatest

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
)

func TestManagingTopicsFollowsPermissionsAndIsAudited(t *testing.T) {
	t.Parallel()
	audit, err := os.Create(filepath.Join(t.TempDir(), "audit"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = audit.Close() })
	r := start(t, func(config *server.Config) {
		config.Token = "the-secret-of-the-admin"
		config.Logger = slog.New(slog.NewTextHandler(audit, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	for _, name := range []string{"hidden", "shown.a"} {
		_, err := r.native().Log(name).Put(r.ctx, client.LogSettings{})
		r.must(err)
	}
	allow := client.Allow{Publish: []string{"shown.*"}, Manage: []string{"own.*"}}
	token, err := r.native().Token("team").Put(r.ctx, client.TokenSettings{Allow: allow})
	r.must(err)
	a := r.topicAdmin(kgo.SASL(plain.Auth{User: "team", Pass: token.Secret}.AsMechanism()))

	denied := kerr.TopicAuthorizationFailed
	a.wantCode("a hidden topic", a.metadata("hidden", true).ErrorCode, denied)
	a.wantCode("a hidden name", a.metadata("missing", true).ErrorCode, denied)
	a.wantCode("hidden configs", a.configsOf(kmsg.ConfigResourceTypeTopic, "hidden").ErrorCode, denied)
	a.wantCode("hidden offsets", a.offsetAt("hidden", -1, 0).ErrorCode, denied)
	a.wantCode("first use", a.metadata("shown.b", true).ErrorCode, kerr.UnknownTopicOrPartition)
	a.wantCode("offsets", a.offsetAt("shown.a", -1, 0).ErrorCode, nil)
	a.wantCode("creating", a.create(topicToCreate("shown.b", 1))[0].ErrorCode, denied)
	a.wantCode("growing", a.grow("shown.a", 2, false), denied)
	a.wantCode("altering", a.alter("shown.a", kmsg.IncrementalAlterConfigOpSet, "flush.ms=1"), denied)
	a.wantCode("truncating", a.deleteRecords("shown.a", 0, -1).ErrorCode, denied)
	a.wantCode("deleting", a.delete("shown.a").ErrorCode, denied)
	operations := a.metadata("shown.a", false).AuthorizedOperations
	if operations&(1<<kmsg.ACLOperationWrite) == 0 || operations&(1<<kmsg.ACLOperationRead) != 0 {
		t.Errorf("a publisher is told that it may do %b", operations)
	}
	const raised = "earlier releases can no longer open"
	if text, _ := os.ReadFile(audit.Name()); strings.Contains(string(text), raised) {
		t.Error("requests that changed nothing have raised the format")
	}

	a.wantCode("first use by its manager", a.metadata("own.a", true).ErrorCode, nil)
	if names := a.names(); !slices.Equal(names, []string{"own.a", "shown.a"}) {
		t.Errorf("the token sees %q", names)
	}
	a.grow("own.a", 2, false)
	a.alter("own.a", kmsg.IncrementalAlterConfigOpSet, "flush.ms=1")
	a.deleteRecords("own.a", 0, -1)
	a.delete("own.a")
	text, _ := os.ReadFile(audit.Name())
	for _, operation := range []string{"create", "grow", "configure", "truncate", "delete"} {
		if !strings.Contains(string(text), "operation=topics."+operation+" token=team name=own.a") {
			t.Errorf("the audit log lacks topics.%s", operation)
		}
	}
	if !strings.Contains(string(text), raised) {
		t.Error("a new topic has not raised the format")
	}
}
