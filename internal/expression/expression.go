// Package expression compiles an arithmetic expression in y to a function that returns its value and its
// derivative, by forward-mode automatic differentiation. An expression can call only mathematical functions.
package expression

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxLength is the maximum length of an expression, in characters.
const MaxLength = 200

// Func returns the value of an expression at y, and its derivative.
type Func func(y float64) (value, derivative float64)

// powerToken replaces ^ and ** for Go's parser, which has no power operator. It has the precedence of a
// product there, which associatePower corrects.
const powerToken = token.AND

// Compile parses text. It may contain y, pi, numbers, parentheses, + - * / and ^ (or **), and the functions in
// [FunctionNames]. The power is right-associative, and binds tighter than a minus. An error gives the position, from 1.
func Compile(text string) (Func, error) {
	if length := utf8.RuneCountInString(text); length > MaxLength {
		return nil, fmt.Errorf("it has %d characters, and the limit is %d", length, MaxLength)
	}
	if match := regexp.MustCompile(`[^a-zA-Z0-9.+\-*/^(), ]|/[/*]`).FindStringIndex(text); match != nil { // the latter would start a Go comment
		return nil, newSyntaxError(text, match[0])
	}
	source := strings.NewReplacer("^", powerToken.String(), "**", powerToken.String()+" ").Replace(text)
	tree, err := parser.ParseExprFrom(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		return nil, newSyntaxError(text, list[0].Pos.Offset)
	} else if err != nil {
		return nil, err
	}
	return compiler{text}.compileNode(tree)
}

// newSyntaxError reports the character at a byte offset of text, before which text is ASCII.
func newSyntaxError(text string, offset int) error {
	if offset >= len(text) {
		return fmt.Errorf("an operand or a closing parenthesis is missing at position %d", len(text)+1)
	}
	character, _ := utf8.DecodeRuneInString(text[offset:])
	return fmt.Errorf("unexpected %q at position %d", character, offset+1)
}

// compiler converts the syntax tree of text to closures. A token.Pos in the tree is the position in text, from 1.
type compiler struct{ text string }

func (c compiler) compileNode(node ast.Expr) (Func, error) {
	switch node := node.(type) {
	case *ast.ParenExpr:
		return c.compileNode(node.X)
	case *ast.BasicLit:
		value, err := strconv.ParseFloat(node.Value, 64)
		if err != nil {
			return nil, fmt.Errorf("%s at position %d is not a finite decimal number", node.Value, node.Pos())
		}
		return newConstant(value), nil
	case *ast.Ident:
		return compileName(node)
	case *ast.CallExpr:
		return c.compileCall(node)
	case *ast.UnaryExpr:
		if node.Op == token.ADD || node.Op == token.SUB {
			return c.compileNode(&ast.BinaryExpr{X: &ast.BasicLit{Value: "0"}, Op: node.Op, Y: node.X})
		}
	case *ast.BinaryExpr:
		return c.compileBinary(node)
	}
	return nil, newSyntaxError(c.text, int(node.Pos())-1)
}

func newConstant(value float64) Func { return func(float64) (float64, float64) { return value, 0 } }

func compileName(name *ast.Ident) (Func, error) {
	switch name.Name {
	case "y":
		return func(y float64) (float64, float64) { return y, 1 }, nil
	case "pi":
		return newConstant(math.Pi), nil
	}
	return nil, fmt.Errorf("unknown variable %q at position %d: the variable is y, and a function needs parentheses", name.Name, name.Pos())
}

func (c compiler) compileCall(call *ast.CallExpr) (Func, error) {
	name, isName := call.Fun.(*ast.Ident)
	if !isName {
		return nil, fmt.Errorf("an operator is missing at position %d", call.Lparen)
	}
	unary, binary := listUnaryFunctions()[name.Name], listBinaryFunctions()[name.Name]
	switch argumentCount := len(call.Args); {
	case unary == nil && binary == nil:
		return nil, fmt.Errorf("unknown function %q at position %d: choose from %s", name.Name, name.Pos(), strings.Join(FunctionNames(), ", "))
	case call.Ellipsis.IsValid():
		return nil, newSyntaxError(c.text, int(call.Ellipsis)-1)
	case binary != nil && argumentCount == 2:
		return c.compileOperation(binary, call.Args[0], call.Args[1])
	case binary != nil:
		return nil, fmt.Errorf("%s at position %d takes 2 arguments, and has %d", name.Name, name.Pos(), argumentCount)
	case argumentCount != 1:
		return nil, fmt.Errorf("%s at position %d takes 1 argument, and has %d", name.Name, name.Pos(), argumentCount)
	}
	argument, err := c.compileNode(call.Args[0])
	return func(y float64) (float64, float64) {
		u, du := argument(y)
		value, derivative := unary(u)
		return value, applyChainRule(derivative, du)
	}, err
}

func (c compiler) compileBinary(node *ast.BinaryExpr) (Func, error) {
	if node.Op == powerToken {
		return c.compileNode(associatePower(node.X, node.Y))
	}
	operation := listOperators()[node.Op]
	if operation == nil {
		return nil, newSyntaxError(c.text, int(node.OpPos)-1)
	}
	return c.compileOperation(operation, node.X, node.Y)
}

// associatePower returns the tree of left^exponent, in which the power applies to the last operand of left:
// a*b^c is a*(b^c), -a^b is -(a^b), and a^b^c is a^(b^c).
func associatePower(left, exponent ast.Expr) ast.Expr {
	switch left := left.(type) {
	case *ast.BinaryExpr:
		return &ast.BinaryExpr{X: left.X, OpPos: left.OpPos, Op: left.Op, Y: associatePower(left.Y, exponent)}
	case *ast.UnaryExpr:
		return &ast.UnaryExpr{OpPos: left.OpPos, Op: left.Op, X: associatePower(left.X, exponent)}
	}
	return &ast.CallExpr{Fun: ast.NewIdent("pow"), Args: []ast.Expr{left, exponent}}
}

func (c compiler) compileOperation(operation binaryFunc, leftNode, rightNode ast.Expr) (Func, error) {
	left, err := c.compileNode(leftNode)
	if err != nil {
		return nil, err
	}
	right, err := c.compileNode(rightNode)
	return func(y float64) (float64, float64) {
		u, du := left(y)
		v, dv := right(y)
		return operation(u, du, v, dv)
	}, err
}
