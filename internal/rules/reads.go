package rules

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	exprpb "google.golang.org/genproto/googleapis/api/expr/v1alpha1"
)

// read is a place where an expression reads an attribute or a capacity.
type read struct {
	// Its domain is empty for device.driver.
	key
	// optional is set if the expression allows for its absence.
	optional bool
	comparison
}

// comparison is what an expression does with a value.
type comparison struct {
	// comparedWith is the type of the other side, if that is known.
	comparedWith valueType
	// byItem is set if, of a list, it is the items that are compared.
	byItem bool
}

// celTypes has the types that an attribute can be compared with by mistake.
var celTypes = map[string]valueType{
	"int": intType, "uint": intType, "double": doubleType, "bool": boolType, "string": stringType,
	"kubernetes.Semver": versionType, "kubernetes.Quantity": quantityType,
	"list(int)": intsType, "list(bool)": boolsType, "list(string)": stringsType, "list(kubernetes.Semver)": versionsType,
}

var endlessQuantity = regexp.MustCompile(`^[-+]?[0-9.]+[eE][-+]?0*[1-9][0-9]{6,}$`)

// CheckExponent refuses a quantity whose exponent is so large that reading or
// comparing it, which writes out all digits, would hang.
func CheckExponent(quantity string) error {
	if endlessQuantity.MatchString(quantity) {
		return fmt.Errorf("the quantity %q has an exponent of more than six digits", quantity)
	}
	return nil
}

// bindings holds what the variables in scope stand for, as far as that is a path.
type bindings map[string][]string

// walker collects the reads of an expression.
type walker struct {
	typeOf  func(id int64) string
	reads   []read
	ownMaps bool
	err     error
}

func (w *walker) walk(e *exprpb.Expr, scope bindings) {
	if e == nil || w.note(e, scope, comparison{}) {
		return
	}
	children := e.GetListExpr().GetElements()
	switch kind := e.GetExprKind().(type) {
	case *exprpb.Expr_SelectExpr:
		children = []*exprpb.Expr{kind.SelectExpr.GetOperand()}
	case *exprpb.Expr_StructExpr:
		w.ownMaps = true
		for _, entry := range kind.StructExpr.GetEntries() {
			children = append(children, entry.GetMapKey(), entry.GetValue())
		}
	case *exprpb.Expr_CallExpr:
		w.call(kind.CallExpr, scope)
	case *exprpb.Expr_ComprehensionExpr:
		w.comprehension(kind.ComprehensionExpr, scope)
	}
	for _, child := range children {
		w.walk(child, scope)
	}
}

func (w *walker) call(call *exprpb.Expr_Call, scope bindings) {
	args := call.GetArgs()
	if call.GetFunction() == "getQuery" { // The one function that makes a map out of something else.
		w.ownMaps = true
	}
	if call.GetFunction() != "includes" || !w.note(call.GetTarget(), scope, comparison{celTypes[w.typeOf(args[0].GetId())], true}) {
		w.walk(call.GetTarget(), scope)
	}
	for i, arg := range args {
		var other string
		var byItem bool
		switch call.GetFunction() {
		case "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_":
			other = w.typeOf(args[1-i].GetId())
		case "@in":
			if i == 1 {
				other, byItem = w.typeOf(args[0].GetId()), true
			} else if element, isList := strings.CutPrefix(w.typeOf(args[1].GetId()), "list("); isList {
				other = strings.TrimSuffix(element, ")")
			}
			// "name" in a domain asks what has() does.
			if path, _ := scope.path(args[1]); len(path) == 3 && i == 0 && arg.GetConstExpr().GetStringValue() != "" {
				w.reads = append(w.reads, read{key: key{path[1], path[2], arg.GetConstExpr().GetStringValue()}, optional: true})
			}
		case "quantity", "isQuantity":
			w.err = cmp.Or(w.err, CheckExponent(arg.GetConstExpr().GetStringValue()))
		}
		if !w.note(arg, scope, comparison{celTypes[other], byItem}) {
			w.walk(arg, scope)
		}
	}
}

// comprehension also covers cel.bind, which keeps its value in the accumulator.
func (w *walker) comprehension(loop *exprpb.Expr_Comprehension, scope bindings) {
	inner := bindings{}
	maps.Copy(inner, scope)
	inner[loop.GetIterVar()] = nil
	inner[loop.GetAccuVar()], _ = scope.path(loop.GetAccuInit())
	w.walk(loop.GetIterRange(), scope)
	w.walk(loop.GetAccuInit(), scope)
	w.walk(loop.GetLoopStep(), inner)
	w.walk(loop.GetResult(), inner)
}

// note records an expression if it is a read.
func (w *walker) note(e *exprpb.Expr, scope bindings, use comparison) bool {
	path, optional := scope.path(e)
	if len(path) != 4 || path[1] != attributes && path[1] != capacity {
		return false
	}
	if e.GetSelectExpr().GetTestOnly() { // It is the answer of has() that is compared.
		use = comparison{}
	}
	w.reads = append(w.reads, read{key{path[1], path[2], path[3]}, optional, use})
	return true
}

// path returns the steps from "device" that an expression takes, or nil if it does anything else.
func (b bindings) path(e *exprpb.Expr) (steps []string, optional bool) {
	var operand *exprpb.Expr
	var step string
	switch call, name := e.GetCallExpr(), e.GetIdentExpr().GetName(); {
	case name != "":
		if bound, ok := b[name]; ok || name != "device" {
			return bound, false
		}
		return []string{name}, false
	case e.GetSelectExpr() != nil:
		operand, step, optional = e.GetSelectExpr().GetOperand(), e.GetSelectExpr().GetField(), e.GetSelectExpr().GetTestOnly()
	case call.GetFunction() == "orValue":
		return b.path(call.GetTarget())
	case call.GetFunction() == "_[_]" || call.GetFunction() == "_[?_]" || call.GetFunction() == "_?._":
		index := call.GetArgs()[1]
		operand, step, optional = call.GetArgs()[0], index.GetConstExpr().GetStringValue(), call.GetFunction() != "_[_]"
		if via, _ := b.path(index); step == "" && strings.Join(via, ".") != "device.driver" {
			return nil, false
		}
	default:
		return nil, false
	}
	before, optionalBefore := b.path(operand)
	if before == nil {
		return nil, false
	}
	return append(before[:len(before):len(before)], step), optional || optionalBefore
}
