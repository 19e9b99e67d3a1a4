package expr

import (
	"math/bits"
	"slices"
)

func sum(in *Input, args []any) any {
	var total any = 0
	for _, element := range needArray(args[0]) {
		in.spend(visitCost)
		total = in.add(total, element)
	}
	return total
}

// minOrMax returns the operation min for a sign of -1, and max for 1.
func minOrMax(sign int) operation {
	return func(in *Input, args []any) any {
		var best any
		for i, element := range in.flatten(nil, args, 0) {
			if i == 0 {
				best = element
			} else if order, _ := in.compare(element, best); order == sign {
				best = element
			}
		}
		return best
	}
}

// statistic wraps a function of expr-lang such as median. It passes a flat copy of the numbers, which it may sort.
func statistic(compute operation) operation {
	return func(in *Input, args []any) any {
		elements := in.flatten(nil, args, 0)
		in.spendEach(len(elements), byteCost*bits.Len(uint(len(elements))))
		numbers := make([]float64, len(elements))
		for i, element := range elements {
			var ok bool
			numbers[i], ok = toFloat(element)
			if !ok {
				fail("found %s, expected a number", describe(element))
			}
		}
		return compute(in, []any{numbers})
	}
}

func uniq(in *Input, args []any) any {
	kept := []any{}
	// Only values in one bucket can be equal. Arrays and objects all share one.
	buckets := map[any][]any{}
	for _, element := range needArray(args[0]) {
		var bucket any
		if text, ok := element.(string); ok {
			in.spend(len(text))
			bucket = text
		} else if nearest, ok := toFloat(element); ok {
			bucket = nearest
		}
		in.spend(visitCost)
		if !slices.ContainsFunc(buckets[bucket], func(other any) bool { return in.equal(element, other, 0) }) {
			in.spend(entryCost)
			buckets[bucket] = append(buckets[bucket], element)
			kept = append(kept, element)
		}
	}
	return kept
}

// groupPairs finishes groupBy, given a [key, element] for each element.
func groupPairs(in *Input, args []any) any {
	groups := map[string]any{}
	for _, element := range args[0].([]any) {
		pair := element.([]any)
		name := "null"
		if pair[0] != nil {
			name = in.keyText(pair[0])
		}
		group, ok := groups[name].([]any)
		if !ok {
			in.spend(entryCost)
		}
		in.spend(elementCost)
		groups[name] = append(group, pair[1])
	}
	return groups
}

func sortValues(in *Input, args []any) any {
	return in.sorted(needArray(args[0]), args[1:], func(element any) any { return element })
}

// sortPairs finishes sortBy, given a [key, element] for each element.
func sortPairs(in *Input, args []any) any {
	array := in.sorted(args[0].([]any), args[1:], func(pair any) any { return pair.([]any)[0] })
	for i, pair := range array {
		array[i] = pair.([]any)[1]
	}
	return array
}

// sorted returns a sorted copy, in which equal elements keep their order. options may hold "asc" or "desc".
func (in *Input) sorted(array, options []any, key func(element any) any) []any {
	sign := 1
	if len(options) > 0 && options[0] != "asc" {
		sign = -1
		if options[0] != "desc" {
			fail(`the order must be "asc" or "desc"`)
		}
	}
	in.spendEach(len(array), elementCost)
	order := make([]int, len(array))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		in.spend(visitCost)
		if byKey, _ := in.compare(key(array[i]), key(array[j])); byKey != 0 {
			return sign * byKey
		}
		return i - j
	})
	result := make([]any, len(array))
	for i, from := range order {
		result[i] = array[from]
	}
	return result
}
