package fuzztest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// fact is things that belong together, by noun: {"log":"n1","group":"n7","member":"n8"}.
type fact map[string]string

// knowledge is what the server is believed to have, from the requests that it accepted and their answers.
type knowledge struct {
	// facts has, for each noun, those that name one, oldest first.
	facts map[string][]fact
	// lastNext is the last "next" that each operation answered.
	lastNext map[string]string
	secret   string
	names    int
}

func newKnowledge() *knowledge {
	return &knowledge{facts: map[string][]fact{}, lastNext: map[string]string{}}
}

func (k *knowledge) freshName() string {
	k.names++
	return fmt.Sprint("n", k.names)
}

// recall favours the oldest few things, so that they fill up, and the newest, so that extreme ones get used.
func (k *knowledge) recall(noun string, random *rand.Rand, newest bool) fact {
	facts := k.facts[noun]
	if len(facts) == 0 {
		return fact{}
	}
	at := random.IntN(min(len(facts), 2))
	if newest || noun == "receipts" || noun == "cursor" || noun == "transaction" || random.IntN(3) == 0 {
		at = len(facts) - 1 - at
	}
	return maps.Clone(facts[at])
}

// owners lists the nouns without which a thing cannot be named.
var owners = map[string][]string{
	"group": {
		"log",
	},
	"member":   {"log", "group"},
	"cursor":   {"log", "group", "member"},
	"binding":  {"exchange"},
	"receipts": {"queue"},
}

func (k *knowledge) add(noun string, names fact) {
	found := fact{noun: names[noun]}
	for _, owner := range owners[noun] {
		found[owner] = names[owner]
	}
	if !slices.ContainsFunc(k.facts[noun], func(f fact) bool { return maps.Equal(f, found) }) {
		k.facts[noun] = append(k.facts[noun], found)
	}
}

func (k *knowledge) forget(noun, name string) {
	for each, facts := range k.facts {
		k.facts[each] = slices.DeleteFunc(facts, func(f fact) bool { return name != "" && f[noun] == name })
	}
}

// learn takes in the answer to a request.
func (k *knowledge) learn(r *request, a answer) {
	noun, _, _ := strings.Cut(r.op.Name, "s.")
	switch {
	case a.kind == "stale_commit":
		k.forget("cursor", r.names["cursor"])
	case a.kind == "not_found" && r.op.Method != http.MethodPut, a.kind == "" && r.op.Method == http.MethodDelete:
		k.forget(noun, r.names[noun])
	case a.kind == "":
		k.harvest(noun, r.names, gjson.Parse(a.json))
		if next := gjson.Get(a.json, "next"); next.Type == gjson.String {
			k.lastNext[r.op.Name] = next.Str
		}
	}
	if held := k.facts["receipts"]; slices.Contains(r.harvested, "receipts") &&
		(a.kind == "" || a.kind == "stale_receipt") {
		k.facts["receipts"] = slices.DeleteFunc(held,
			func(f fact) bool { return strings.Contains(r.json, gjson.Get(f["receipts"], "0").Raw) })
	}
}

func (k *knowledge) harvest(noun string, names fact, result gjson.Result) {
	if names[noun] != "" {
		k.add(noun, names)
	}
	if secret := result.Get("secret").Str; secret != "" {
		k.secret = secret
	}
	if noun == "group" && result.Get("next").Exists() && names["member"] != "" {
		names["cursor"] = result.Get("next").Str
		k.add("member", names)
		k.add("cursor", names)
	}
	if result.Get("messages.0.receipt").Exists() {
		k.add("receipts",
			fact{"queue": result.Get("messages.0.queue").Str, "receipts": result.Get("messages.#.receipt").Raw})
	}
}
