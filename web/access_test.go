package web_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/web/webtest"
)

const adminToken = "the-admins-long-secret"

func startGuarded(t *testing.T) *console {
	t.Helper()
	c := startConsole(t, func(config *server.Config) { config.Token = adminToken })
	c.token = adminToken
	return c
}

func (c *console) signIn(token string) {
	c.t.Helper()
	c.Fill(".sign-in input", token)
	c.Press("\r")
}

func TestTheAdminSignsInManagesTokensAndSignsOut(t *testing.T) {
	c := startGuarded(t)
	c.api("PUT queues/jobs")
	c.open("#/queues/jobs")
	c.signIn("a guess")
	c.See(".sign-in", "does not know this token")
	c.Screenshots("sign-in")
	c.signIn(adminToken)
	c.See("h1", "jobs")
	c.Do(chromedp.Reload())
	c.See(".empty", "No messages") // until then the button may still move
	command := c.copied("button", "Copy as curl")
	if !strings.Contains(command, "$TANDEM_TOKEN") ||
		strings.Contains(command+webtest.Eval[string](c.Page, "location.href"), adminToken) {
		t.Errorf("the token is in the URL, or the command is wrong: %s", command)
	}

	c.Click("a", "Tokens")
	c.Click("button", "New token")
	c.fillIn("dialog", "name", "billing", "allow.consume", "jobs.* jobs", "allow.publish", "results")
	c.Click("dialog .primary", "")
	c.See("dialog", "The secret of billing")
	c.token = c.copied("dialog button", "Copy")
	c.has("token", "allow.consume", `["jobs.*","jobs"]`)
	c.Click("dialog button", "Close")
	c.FitsPhone()
	c.Screenshots("tokens")
	c.Click("button", "Edit billing")
	c.fillIn("dialog", "allow.publish", "")
	c.submit("Saved the token")
	c.has("token", "allow.[consume,publish]", `[["jobs.*","jobs"],[]]`)
	c.Click("button", "Delete billing")
	c.confirm("Its connections end", "Deleted the token")
	c.has("token", "error.kind", `"unauthorized"`)

	c.Click("button", "Sign out")
	c.See(".sign-in", "")
	c.Wait("sessionStorage.length === 0")
}

func TestALimitedTokenIsToldWhatItMayNotDoUntilItIsChangedOrRevoked(t *testing.T) {
	c := startGuarded(t)
	secret := c.api("PUT queues/shop.jobs", "PUT queues/payroll", "PUT logs/shop.orders",
		"POST queues/shop.jobs/messages private",
		"PUT exchanges/shop", `PUT exchanges/shop/bindings/all {"to":{"queue":"payroll"}}`,
		`PUT tokens/watcher {"allow":{"view":["shop.#"]}}`).
		Get("secret").
		Str
	c.open("")
	c.signIn(secret)
	c.See(".account", "View only")
	c.lists(".named", "shop.orders shop.jobs")
	c.pressDisabled("New queue", "lacks the manage permission")
	c.Go("#/routing")
	c.Click(".graph-link", "all")
	c.See("dialog .verdict", "lacks the manage permission on shop")
	c.Go("#/logs/shop.orders")
	c.See(".empty", "lacks the consume permission on shop.orders")
	c.Go("#/queues/payroll")
	c.See(".problem", "payroll")
	c.Go("#/queues/shop.jobs")
	c.See(".empty", "lacks the consume permission on shop.jobs")
	actions := map[string]string{
		"Publish": "publish", "Pause": "manage", "Purge all": "manage", "Delete the queue": "manage",
	}
	for label, action := range actions {
		c.pressDisabled(label, "lacks the "+action+" permission on shop.jobs")
	}
	c.FitsPhone()
	c.Screenshots("view-only")

	c.api(`PATCH tokens/watcher {"allow":{"consume":["shop.*"]}}`)
	c.See(".message-preview", "private")
	c.api("DELETE tokens/watcher")
	c.See(".sign-in", "")
	c.Gone("main", "private")
}
