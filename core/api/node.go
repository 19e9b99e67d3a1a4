package api

import "time"

// Nothing is the request of an operation that takes no fields.
type Nothing struct{}

// The states of a node.
const (
	NodeOK       = "ok"
	NodeDiskFull = "disk_full"
	// NodeNoLeader is the state of a cluster's node that can pass no request on.
	NodeNoLeader = "no_leader"
)

// Node describes the server that answers.
type Node struct {
	Version string    `json:"version" wire:"Version"`
	Started time.Time `json:"started" wire:"Started"`
	State   string    `json:"state" wire:"State"`
	// Memory is the bytes that the process holds for itself, without the page cache.
	Memory int64 `json:"memory" wire:"Memory"`
	// SyncMS is how long the journal's recent writes took, sync included, on average.
	SyncMS      float64     `json:"sync_ms" wire:"SyncMS"`
	Disk        Disk        `json:"disk" wire:"Disk"`
	Connections Connections `json:"connections" wire:"Connections"`
}

// Disk is the file system under the data folder, in bytes.
type Disk struct {
	Total int64 `json:"total" wire:"Total"`
	Free  int64 `json:"free" wire:"Free"`
	// Used is what the data folder takes.
	Used int64 `json:"used" wire:"Used"`
	// MinFree is the free space below which publishes are refused.
	MinFree int64 `json:"min_free" wire:"MinFree"`
}

// Connections counts the clients of each protocol.
type Connections struct {
	HTTP      int64 `json:"http" wire:"HTTP"`
	WebSocket int64 `json:"websocket" wire:"WebSocket"`
	NATS      int64 `json:"nats" wire:"NATS"`
	Kafka     int64 `json:"kafka" wire:"Kafka"`
}
