package filter

import (
	"fmt"
	"strings"
)

// A form is what the parser knows about a term, which decides where it may stand.
type form uint8

const (
	literalForm form = iota
	propertyForm
	negativeForm
	conditionForm
)

// A term is a parsed part of an expression.
type term struct {
	form     form
	at       int
	depth    int // of the operators in it
	literal  value
	evaluate evaluator
}

func (t term) isLiteral(kind valueKind) bool { return t.form == literalForm && t.literal.kind == kind }

var (
	relations = map[string]relation{"<": below, "<=": atMost, ">": above, ">=": atLeast}
	searches  = map[string]func(s, needle string) bool{
		"CONTAINS": strings.Contains, "STARTSWITH": strings.HasPrefix, "ENDSWITH": strings.HasSuffix,
	}
)

// A parser reads this grammar. NOT binds more tightly than in standard SQL: NOT a = 1 is (NOT a) = 1.
//
//	or         = and { OR and }
//	and        = equality { AND equality }
//	equality   = comparison { ("=" | "<>") comparison | IS [NOT] NULL }
//	comparison = unary { ("<" | "<=" | ">" | ">=") unary | [NOT] predicate }
//	predicate  = BETWEEN unary AND unary | IN "(" string { "," string } ")"
//	           | (CONTAINS | STARTSWITH | ENDSWITH) string
//	unary      = ("+" | "-" | NOT) unary | "(" or ")" | literal | name
type parser struct {
	*scanner
	nesting int
}

func compileSQL(expression string) (evaluator, error) {
	p := parser{scanner: newScanner(expression)}
	whole := p.or()
	if p.current.kind != endToken {
		p.expected("an operator or the end")
	}
	condition := p.asCondition(whole)
	return condition, p.err
}

// accept takes the current token if it is this symbol or keyword.
func (p *parser) accept(symbol string) bool {
	if p.current.text != symbol {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(symbol)
	}
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.current.kind != endToken {
		found = fmt.Sprintf("%.40q", p.current.text)
	}
	p.fail(p.current.at, "expected %s, found %s", what, found)
}

func (p *parser) checkDepth(depth, at int) {
	if depth > MaxDepth {
		p.fail(at, "it is nested more than %d deep", MaxDepth)
	}
}

// condition returns the term for an operator. It counts depth too, since a = b = c deepens the
// evaluation without deepening the parser.
func (p *parser) condition(evaluate evaluator, operands ...term) term {
	result := term{form: conditionForm, at: operands[0].at, evaluate: evaluate}
	for _, operand := range operands {
		result.depth = max(result.depth, operand.depth+1)
	}
	p.checkDepth(result.depth, p.current.at)
	return result
}

func (p *parser) asCondition(t term) evaluator {
	if t.form == propertyForm {
		return bareProperty(t.evaluate)
	}
	if t.form != conditionForm && !t.isLiteral(boolean) && !t.isLiteral(null) {
		p.fail(t.at, "expected a condition, found a number or a string")
	}
	return t.evaluate
}

func (p *parser) asOrdered(t term) evaluator {
	if t.form == conditionForm || t.form == literalForm && !t.literal.isNumber() {
		p.fail(t.at, "only numbers and properties can be compared by size")
	}
	return t.evaluate
}

func (p *parser) or() term { return p.junction("OR", true, p.and) }

func (p *parser) and() term { return p.junction("AND", false, p.equality) }

func (p *parser) junction(keyword string, decisive bool, operand func() term) term {
	first := operand()
	if p.current.text != keyword {
		return first
	}
	deepest, operands := first, []evaluator{p.asCondition(first)}
	for p.accept(keyword) {
		next := operand()
		if operands = append(operands, p.asCondition(next)); next.depth > deepest.depth {
			deepest = next
		}
	}
	return p.condition(join(decisive, operands), first, deepest)
}

func notIf(negated bool, operand evaluator) evaluator {
	if negated {
		return not(operand)
	}
	return operand
}

func (p *parser) equality() term {
	left := p.comparison()
	for {
		switch operator := p.current.text; {
		case p.accept("=") || p.accept("<>"):
			right := p.comparison()
			p.checkEquatable(left, right)
			left = p.condition(notIf(operator == "<>", equality(left.evaluate, right.evaluate)), left, right)
		case p.accept("IS"):
			negated := p.accept("NOT")
			p.expect("NULL")
			left = p.condition(notIf(negated, equality(left.evaluate, constant(unknown))), left)
		default:
			return left
		}
	}
}

func (p *parser) checkEquatable(left, right term) {
	for _, side := range []term{left, right} {
		if side.isLiteral(null) {
			p.fail(side.at, "NULL cannot be compared; use IS NULL")
		}
	}
	if left.isLiteral(boolean) && right.form == literalForm && !right.isLiteral(boolean) {
		p.fail(right.at, "TRUE and FALSE cannot be compared with a number or a string")
	}
}

func (p *parser) comparison() term {
	left := p.unary()
	for {
		if holds := relations[p.current.text]; holds != nil {
			p.advance()
			right := p.unary()
			left = p.condition(ordering(p.asOrdered(left), holds, p.asOrdered(right)), left, right)
			continue
		}
		negated := p.accept("NOT")
		switch finds := searches[p.current.text]; {
		case finds != nil:
			p.advance()
			left = p.condition(search(left.evaluate, finds, p.stringLiteral(), !negated), left)
		case p.accept("BETWEEN"):
			left = p.between(left, negated)
		case p.accept("IN"):
			left = p.in(left, negated)
		case negated:
			p.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
		default:
			return left
		}
	}
}

func (p *parser) between(operand term, negated bool) term {
	low := p.unary()
	p.expect("AND")
	high := p.unary()
	if !negated && low.literal.isNumber() && high.literal.isNumber() && compareNumbers(low.literal, high.literal) > 0 {
		p.fail(low.at, "the lower bound is above the upper one")
	}
	within := between(p.asOrdered(operand), p.asOrdered(low), p.asOrdered(high))
	return p.condition(notIf(negated, within), operand, low, high)
}

func (p *parser) in(operand term, negated bool) term {
	if operand.form != propertyForm {
		p.fail(operand.at, "only a property can stand before IN")
	}
	p.expect("(")
	set := map[string]bool{p.stringLiteral(): true}
	for p.accept(",") {
		set[p.stringLiteral()] = true
	}
	p.expect(")")
	return p.condition(notIf(negated, member(operand.evaluate, set)), operand)
}

func (p *parser) stringLiteral() string {
	if p.current.value.kind != text {
		p.expected("a string in single quotes")
	}
	return p.advance().value.text
}

func (p *parser) unary() term {
	first := p.current
	p.checkDepth(p.nesting, first.at)
	p.nesting++
	var result term
	switch {
	case p.accept("+"):
		result = p.unary()
	case p.accept("-"):
		operand := p.unary()
		result = p.condition(minus(operand.evaluate), operand)
		result.form = negativeForm
	case p.accept("NOT"):
		operand := p.unary()
		result = p.condition(not(p.asCondition(operand)), operand)
	case p.accept("("):
		result = p.or()
		p.expect(")")
	case p.current.kind == literalToken:
		result = term{form: literalForm, literal: first.value, evaluate: constant(p.advance().value)}
	case p.current.kind == nameToken:
		result = term{form: propertyForm, evaluate: property(p.advance().text)}
	default:
		p.expected("a property or a value")
	}
	p.nesting--
	result.at = first.at
	return result
}
