// Package mirror converts between a public type of package bss and the internal type with the same fields.
// The public type cannot be an alias, which `go doc` would show without fields, and Go's own conversion
// stops at the first nested type with a different name.
package mirror

import (
	"fmt"
	"reflect"
)

// Convert returns a T with the values of the exported fields of src, matched by name at every depth. Values of
// identical type are shared. [Check] tests that two types match.
func Convert[T any](src any) (dst T) {
	copyValue(reflect.ValueOf(&dst).Elem(), reflect.ValueOf(src))
	return dst
}

func copyValue(dst, src reflect.Value) {
	switch {
	case src.Type().ConvertibleTo(dst.Type()):
		dst.Set(src.Convert(dst.Type()))
	case src.Kind() == reflect.Struct:
		for field, value := range dst.Fields() {
			if field.IsExported() {
				copyValue(value, src.FieldByName(field.Name))
			}
		}
	case src.IsNil():
	case src.Kind() == reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		copyValue(dst.Elem(), src.Elem())
	default:
		dst.Set(reflect.MakeSlice(dst.Type(), src.Len(), src.Len()))
		for i := range src.Len() {
			copyValue(dst.Index(i), src.Index(i))
		}
	}
}

// Check returns an error unless A and B have the same exported fields, with the same tags, at every depth.
func Check[A, B any]() error { return checkTypes(reflect.TypeFor[A](), reflect.TypeFor[B]()) }

func checkTypes(a, b reflect.Type) error {
	switch kind := a.Kind(); {
	case a == b:
		return nil
	case kind != b.Kind():
		return fmt.Errorf("%v and %v differ in kind", a, b)
	case kind == reflect.Pointer || kind == reflect.Slice:
		return checkTypes(a.Elem(), b.Elem())
	case kind == reflect.Struct:
		if err := checkFields(a, b); err != nil {
			return err
		}
		return checkFields(b, a)
	case !a.ConvertibleTo(b):
		return fmt.Errorf("%v does not convert to %v", a, b)
	}
	return nil
}

// checkFields checks that each exported field of a has a counterpart in b.
func checkFields(a, b reflect.Type) error {
	for field := range a.Fields() {
		if !field.IsExported() {
			continue
		}
		counterpart, found := b.FieldByName(field.Name)
		if !found || counterpart.Tag != field.Tag {
			return fmt.Errorf("%v has no field %s with the tag %q, as %v has", b, field.Name, field.Tag, a)
		}
		if err := checkTypes(field.Type, counterpart.Type); err != nil {
			return err
		}
	}
	return nil
}
