package protoapi

// Caller is who makes a request. An operation about many names checks each of them itself.
type Caller interface {
	// Token is the name of the caller's token.
	Token() string
	IsAdmin() bool
	// These four return nil if the action is allowed on the name, and otherwise the reason why not.
	CheckView(name string) error
	CheckPublish(name string) error
	CheckConsume(name string) error
	CheckManage(name string) error
}

// LogRef names a log by its ID if that is not 0, and otherwise by its Name.
type LogRef struct {
	Name string `wire:"Name"`
	ID   uint64 `wire:"ID"`
}
