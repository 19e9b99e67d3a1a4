package kafka

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
)

func TestANodeListsThoseThatItsClientCanUse(t *testing.T) {
	const a, b, c = "10.0.0.1:9092", "10.0.0.2:9092", "10.0.0.3:9092"
	for name, test := range map[string]struct {
		announced             [3]string
		leader, down, reached string
		listed, named         string
	}{
		"all are up":          {[3]string{a, b, c}, "n2", "", a, "n1 n2 n3", "n2"},
		"one is down":         {[3]string{a, b, c}, "n2", "n3", a, "n1 n2", "n2"},
		"there is no leader":  {[3]string{a, b, c}, "", "n2 n3", a, "n1 n2 n3", "n1"},
		"an old leader":       {[3]string{a, "", c}, "n2", "", a, "n1 n3", "n1"},
		"each on its own":     {[3]string{a, a, a}, "n2", "", a, "n1", "n1"},
		"on another network":  {[3]string{a, b, c}, "n2", "", "192.0.2.1:9092", "n1 n2 n3", "n1"},
		"announced by a name": {[3]string{"n1:9092", "n2:9092", "n3:9092"}, "n3", "", a, "n1 n2 n3", "n3"},
	} {
		view := &api.Cluster{Node: "n1", Leader: test.leader}
		names := map[int32]string{}
		for i, node := range []string{"n1", "n2", "n3"} {
			names[brokerID(node)] = node
			view.Nodes = append(view.Nodes, api.ClusterNode{Name: node, Kafka: test.announced[i]})
			if strings.Contains(test.down, node) {
				view.Nodes[i].Role = api.RoleDown
			}
		}
		all, leader := listBrokers(view, brokerAt(0, test.reached), false)
		var listed []string
		for _, one := range all {
			listed = append(listed, names[one.id])
		}
		if strings.Join(listed, " ") != test.listed || names[leader.id] != test.named {
			t.Errorf("%s: got %v with the leader %s", name, listed, names[leader.id])
		}
	}
}
