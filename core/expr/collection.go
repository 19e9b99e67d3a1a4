package expr

import "github.com/tandem-mq/tandem/core"

func needArray(v any) []any {
	array, ok := v.([]any)
	if !ok {
		fail("found %s, expected an array", describe(v))
	}
	return array
}

func needObject(v any) map[string]any {
	object, ok := v.(map[string]any)
	if !ok {
		fail("found %s, expected an object", describe(v))
	}
	return object
}

// lookUp reads a field, an element or a byte. ok is false if from can have no such part.
func (in *Input) lookUp(from, key any) (value any, ok bool) {
	switch from := from.(type) {
	case map[string]any:
		if key == nil {
			return nil, true
		}
		return from[in.keyText(key)], true
	case []any:
		if i, ok := position(key, len(from)); ok {
			return from[i], true
		}
	case string:
		if i, ok := position(key, len(from)); ok {
			return int(from[i]), true
		}
	}
	return nil, false
}

// position turns an index into a position within size, if it is one. A negative index counts from the end.
func position(key any, size int) (int, bool) {
	i, ok := exactInt(key)
	if i < 0 {
		i += size
	}
	return i, ok && 0 <= i && i < size
}

// mustLookUp is from.key and from[key]. It fails the run where lookUp finds no such part.
func (in *Input) mustLookUp(from, key any) any {
	value, ok := in.lookUp(from, key)
	if ok {
		return value
	}
	if from == nil {
		fail("cannot read %s of nil; use ?. after what may be missing", core.Quote(in.keyText(key)))
	}
	fail("%s has no %s", describe(from), core.Quote(in.keyText(key)))
	return nil
}

func get(in *Input, args []any) any {
	if len(args) != 2 {
		fail("get takes 2 arguments, not %d", len(args))
	}
	value, _ := in.lookUp(args[0], args[1])
	return value
}

func take(_ *Input, args []any) any {
	array := needArray(args[0])
	count := needInt(args[1])
	if count < 0 {
		fail("cannot take %d elements", count)
	}
	return array[:min(count, len(array))]
}

func makeRange(in *Input, args []any) any {
	first, last := needInt(args[0]), needInt(args[1])
	if last < first {
		return []any{}
	}
	span, fits := subtractInts(last, first)
	if !fits {
		in.failOverBudget()
	}
	in.spendEach(span, elementCost)
	array := make([]any, span+1)
	for i := range array {
		array[i] = first + i
	}
	return array
}

// entries makes a function that lists an object in the order of its names.
func entries(pick func(name string, value any) any) operation {
	return func(in *Input, args []any) any {
		object := needObject(args[0])
		in.spendEach(len(object), 2*elementCost)
		array := make([]any, len(object))
		for i, name := range in.sortedNames(object) {
			array[i] = pick(name, object[name])
		}
		return array
	}
}

func fromPairs(in *Input, args []any) any {
	object := map[string]any{}
	for _, element := range needArray(args[0]) {
		in.spend(entryCost)
		pair := needArray(element)
		if len(pair) != 2 {
			fail("a pair has 2 elements, not %d", len(pair))
		}
		object[in.keyText(pair[0])] = pair[1]
	}
	return object
}

func merge(in *Input, args []any) any {
	merged := map[string]any{}
	for _, arg := range args {
		for name, value := range needObject(arg) {
			in.spend(entryCost + len(name))
			merged[name] = value
		}
	}
	return merged
}

func (in *Input) flatten(dst, array []any, depth int) []any {
	for _, element := range array {
		in.descend(depth)
		if inner, ok := element.([]any); ok {
			dst = in.flatten(dst, inner, depth+1)
		} else {
			in.spend(elementCost - visitCost)
			dst = append(dst, element)
		}
	}
	return dst
}
