package filter

// An evaluator computes a part of an expression for one message. It evaluates each operand at most once, and
// from the left: an operand that is never reached cannot fail.
type evaluator func(properties) value

func constant(v value) evaluator { return func(properties) value { return v } }

func property(name string) evaluator {
	return func(lookUp properties) value {
		if s, found := lookUp(name); found {
			return textValue(s)
		}
		return unknown
	}
}

// whenKnown applies an operator to its operand, unless that is null or has failed.
func whenKnown(operand evaluator, operator func(value) value) evaluator {
	return func(p properties) value {
		v := operand(p)
		if v.kind == null || v.kind == failed {
			return v
		}
		return operator(v)
	}
}

func not(operand evaluator) evaluator {
	return whenKnown(operand, func(v value) value { return truthValue(!v.truth) })
}

// bareProperty is a property that stands as a condition. Properties are text, so it is never true.
func bareProperty(operand evaluator) evaluator {
	return whenKnown(operand, func(value) value { return truthValue(false) })
}

// minus converts no text, so the negative of a property is null.
func minus(operand evaluator) evaluator {
	return whenKnown(operand, func(v value) value {
		switch {
		case v.kind == floatNumber:
			return floatValue(-v.float)
		case v.isNumber():
			return integerValue(v.kind, -v.integer)
		}
		return unknown
	})
}

func member(operand evaluator, set map[string]bool) evaluator {
	return whenKnown(operand, func(v value) value { return truthValue(set[v.text]) })
}

func equality(left, right evaluator) evaluator {
	return func(p properties) value { return equal(left(p), right(p)) }
}

// search is CONTAINS or the like if want is true, and else its NOT form. Both forms are false, not unknown,
// for a missing property and for an empty needle.
func search(operand evaluator, finds func(s, needle string) bool, needle string, want bool) evaluator {
	if needle == "" {
		return constant(truthValue(false))
	}
	return func(p properties) value {
		v := operand(p)
		if v.kind == failed {
			return v
		}
		return truthValue(v.kind == text && finds(v.text, needle) == want)
	}
}

// A relation says which results of a comparison satisfy an operator.
type relation func(order int) bool

func below(order int) bool   { return order < 0 }
func atMost(order int) bool  { return order <= 0 }
func above(order int) bool   { return order > 0 }
func atLeast(order int) bool { return order >= 0 }

// test compares a number or text with another. Two texts are both read as floats.
func (holds relation) test(a value, right evaluator, p properties) value {
	if a.kind == null || a.kind == failed {
		return a
	}
	b := right(p)
	if b.kind == null || b.kind == failed {
		return b
	}
	if a.kind == text && b.kind == text {
		a, b = a.as(floatNumber), b.as(floatNumber)
	}
	if a, b = a.as(b.kind), b.as(a.kind); !a.isNumber() || !b.isNumber() {
		return failure
	}
	return truthValue(holds(compareNumbers(a, b)))
}

func ordering(left evaluator, holds relation, right evaluator) evaluator {
	return func(p properties) value { return holds.test(left(p), right, p) }
}

func between(operand, low, high evaluator) evaluator {
	return func(p properties) value {
		v := operand(p)
		return junction(false, 2, func(i int) value {
			if i == 0 {
				return relation(atLeast).test(v, low, p)
			}
			return relation(atMost).test(v, high, p)
		})
	}
}

// junction is OR if decisive is true, and else AND.
func junction(decisive bool, operands int, operand func(i int) value) value {
	result := truthValue(!decisive)
	for i := range operands {
		switch v := operand(i); {
		case v.kind == failed || v.is(decisive):
			return v
		case v.kind == null:
			result = unknown
		}
	}
	return result
}

func join(decisive bool, operands []evaluator) evaluator {
	return func(p properties) value {
		return junction(decisive, len(operands), func(i int) value { return operands[i](p) })
	}
}
