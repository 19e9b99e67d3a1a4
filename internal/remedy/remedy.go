// Package remedy names the actions that cure common errors, without saying how a particular client takes them.
//
// An error that is made below the gateway may reach the clients of any protocol, so its text names no REST route and
// no command. It carries a Remedy instead, and gateway.Advise adds the route or the command.
package remedy

// Remedy is one of the types below.
type Remedy interface{ isRemedy() }

// Create is creating a resource. Noun is "log", "queue", "exchange" or "feed".
type Create struct{ Noun, Name string }

// Bind is creating a binding.
type Bind struct{ Exchange, Binding string }

// Poll is polling a consumer group, which creates it.
type Poll struct{ Log, Group string }

// IndexKeys is turning on a log's key index.
type IndexKeys struct{ Log string }

// ListPrepared is listing the prepared transactions.
type ListPrepared struct{}

// ShowCluster is looking at the status of the cluster's nodes.
type ShowCluster struct{}

// PublishFile is having a client convert a file into messages.
type PublishFile struct{}

// Check is checking a data folder. It is also an error, so that fmt.Errorf can end a text with it by %w: a folder
// that cannot be opened fails with plain errors.
type Check struct{}

func (Check) Error() string {
	return "check the folder to see what can be salvaged, or restore a backup"
}

func (Create) isRemedy()       {}
func (Bind) isRemedy()         {}
func (Poll) isRemedy()         {}
func (IndexKeys) isRemedy()    {}
func (ListPrepared) isRemedy() {}
func (ShowCluster) isRemedy()  {}
func (PublishFile) isRemedy()  {}
func (Check) isRemedy()        {}
