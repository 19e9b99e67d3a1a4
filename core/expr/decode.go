package expr

import "github.com/tandem-mq/tandem/core"

// rawString is a JSON string, quotes and all, that holds half a surrogate pair.
// UTF-8 cannot express that, so it can only be passed through.
type rawString struct{ text string }

// decoder builds values from JSON, and adds up their cost.
type decoder struct {
	core.Scanner
	cost int
}

// decode turns JSON into a value, and tells pay what that cost.
func decode(data []byte, pay func(cost int)) (any, error) {
	d := decoder{Scanner: core.Scan(data, maxDepth), cost: len(data)}
	value, err := d.value(0)
	if err == nil {
		err = d.End()
	}
	pay(d.cost)
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (d *decoder) value(depth int) (any, error) {
	d.cost += elementCost
	first := d.Peek()
	switch {
	case (first == '{' || first == '[') && depth == maxDepth:
		return nil, d.Expected("less nesting")
	case first == '{':
		d.cost += entryCost
		object := map[string]any{}
		err := d.Object(func(name []byte) (err error) {
			object[string(name)], err = d.value(depth + 1)
			return err
		})
		return object, err
	case first == '[':
		array := []any{}
		err := d.Array(func() error {
			element, err := d.value(depth + 1)
			array = append(array, element)
			return err
		})
		return array, err
	}
	text, err := d.Value()
	switch {
	case err != nil || first == 'n':
		return nil, err
	case first == '"':
		return decodeString(text), nil
	case first == 't' || first == 'f':
		return first == 't', nil
	}
	return parseNumber(text), nil
}

// decodeString has a scanner of its own, so that describing a fault costs no more than the string.
func decodeString(quoted []byte) any {
	s := core.Scan(quoted, 0)
	text, err := s.String()
	if err != nil {
		return rawString{string(quoted)}
	}
	return string(text)
}

func fromJSON(in *Input, args []any) any {
	text := args[0].(string)
	// Paying first keeps a long text from becoming more values than the budget allows.
	in.spendEach(len(text), nodeCost)
	value, err := decode([]byte(text), func(cost int) { in.spend(max(cost-len(text)*nodeCost, 0)) })
	if err != nil {
		fail("fromJSON: %v", err)
	}
	return value
}
