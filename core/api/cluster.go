package api

// The roles of a node.
const (
	RoleLeader   = "leader"
	RoleFollower = "follower"
	// RoleJoining has yet to find the journal or to catch up with it.
	RoleJoining = "joining"
	// RoleRestoring needs a peer's snapshot.
	RoleRestoring = "restoring"
	// RoleDown is a node that the answering node does not hear from.
	RoleDown = "down"
)

// Cluster is the nodes as one of them sees them. A server on its own is a cluster of one.
type Cluster struct {
	// Node is the one that answers.
	Node string `json:"node" wire:"Node"`
	// Leader is empty while there is none within reach.
	Leader string `json:"leader" wire:"Leader"`
	// Size is how many nodes there should be.
	Size int `json:"size" wire:"Size"`
	// Epoch grows with each change of leader.
	Epoch int64         `json:"epoch" wire:"Epoch"`
	Nodes []ClusterNode `json:"nodes" wire:"Nodes"`
}

// ClusterNode is one node of a [Cluster].
type ClusterNode struct {
	Name string `json:"name" wire:"Name"`
	Role string `json:"role" wire:"Role"`
	// Lag counts the messages of the replicated journal that its store has yet to apply.
	Lag int64 `json:"lag" wire:"Lag"`
	// Version is empty for a node that has not been heard.
	Version  string `json:"version" wire:"Version"`
	DiskFull bool   `json:"disk_full" wire:"DiskFull"`
	// Kafka is the address that it announces to Kafka's clients, if any.
	Kafka string `json:"kafka,omitempty" wire:"Kafka"`
}
