package expr

import (
	"github.com/expr-lang/expr/vm"

	"github.com/tandem-mq/tandem/core"
)

// Fixed bounds of an expression.
const (
	baseBudget        = 4 << 20 // work that one run may do on any message
	budgetPerByte     = 64      // and for each byte of the message
	maxNodes          = 20_000  // parts of an expression, counting twice what a ?: b and a < b < c repeat
	maxPatternSteps   = 2000    // size of a regular expression, with its repeats written out
	maxPatternClasses = 100     // classWeight of all the patterns in an expression
	maxDepth          = 1000    // nesting of any value; the most that --max-json-depth allows
	maxIndexedFields  = 256     // an object with more names is decoded whole
	maxSearches       = 4       // quick searches of a body for a name, before it is scanned to the end
	maxSearchedName   = 64      // a longer name is not searched for
	maxReasonBytes    = 200     // the reason in an error
	keptMachineWork   = 1 << 16 // a machine that did more may have grown, and is not reused
)

// Costs, in units of one byte scanned. Memory has a cost too, so one budget bounds both time and memory.
const (
	byteCost    = 4       // making one byte of a string
	nodeCost    = 16      // evaluating one part of an expression
	visitCost   = 32      // looking at one value
	elementCost = 64      // making one element of an array
	entryCost   = 256     // making an object or one of its entries, or starting a loop
	callCost    = 512     // calling a method, or parsing a time
	failureCost = 4096    // unwinding a run and describing why
	zoneCost    = 1 << 15 // loading a time zone
)

// What the parts of a compiled expression take in memory.
const (
	programBytes     = 1 << 10
	nodeBytes        = 192
	patternBytes     = 1 << 10
	patternStepBytes = 160
	// A regular expression may keep a copy of a class's ranges, with where each leads, for each repeat of it.
	classRuneBytes = 8
)

// begin gives a run its budget, which depends on nothing but the message's size.
func (in *Input) begin(p *program) {
	in.running = p
	in.budget = baseBudget + budgetPerByte*(len(in.record.Body)+len(in.record.Fields))
	in.left = in.budget
}

// finish must be deferred by whatever begins a run. It counts the run's work, and turns a panic into an error.
func (in *Input) finish(kind core.Kind, err *error) {
	spent := in.budget - in.left
	in.work += spent
	if spent > keptMachineWork {
		in.machine = vm.VM{}
	}
	if cause := recover(); cause != nil {
		in.work += failureCost
		*err = in.running.runError(kind, asFault(cause))
	}
}

// spend takes cost from the run's budget, and fails the run if there is too little.
func (in *Input) spend(cost int) {
	if cost > in.left {
		in.failOverBudget()
	}
	in.left -= cost
	in.reserveIfLarge()
}

// spendEach pays for count things at once, even if the product would overflow.
func (in *Input) spendEach(count, cost int) {
	if cost > 0 && count > in.left/cost {
		in.failOverBudget()
	}
	in.left -= max(count, 0) * cost
	in.reserveIfLarge()
}

// reserveIfLarge reserves memory once a run has spent more than baseBudget, since it may then build large values.
func (in *Input) reserveIfLarge() {
	if in.budget-in.left > baseBudget {
		in.body.reserve()
	}
}

// failOverBudget fails the run for lack of budget.
func (in *Input) failOverBudget() {
	in.left = 0
	fail("the expression needs too much work or memory for this message; " +
		"avoid nested loops, large patterns and large results")
}

// descend pays for one step of a walk through nested values.
func (in *Input) descend(depth int) {
	in.spend(visitCost)
	if depth > maxDepth {
		fail("a value is nested more than %d deep", maxDepth)
	}
}
