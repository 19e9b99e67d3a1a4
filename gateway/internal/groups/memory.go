package groups

import "github.com/tandem-mq/tandem/internal/memory"

// What a group without members takes, and a member id that has been handed out.
const (
	emptyGroupBytes = 1024
	offerBytes      = 512
)

// CountIn charges the groups to an account from now on, beginning with those that have been loaded.
func (c *Coordinator) CountIn(account *memory.Account) {
	c.account = account
	c.recount()
}

// recount must follow each change in what it adds up.
func (c *Coordinator) recount() {
	c.account.Set(c.bytes + emptyGroupBytes*c.groups.Len() + offerBytes*len(c.offers.expiry))
}
