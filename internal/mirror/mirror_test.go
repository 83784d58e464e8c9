package mirror

import (
	"reflect"
	"testing"
)

type (
	publicStatus string
	publicRow    struct {
		Status publicStatus `json:"status"`
	}
	publicTable struct {
		Rows, Empty []publicRow
		Best, None  *publicRow
	}

	internalStatus string
	internalRow    struct {
		Status internalStatus `json:"status"`
		cache  int
	}
	internalTable struct {
		Rows, Empty []internalRow
		Best, None  *internalRow
	}
)

func TestConvertCopiesNestedValuesAndKeepsNil(t *testing.T) {
	got := Convert[publicTable](internalTable{Rows: []internalRow{{"a", 1}, {"b", 2}}, Best: &internalRow{"c", 3}})
	if expected := (publicTable{Rows: []publicRow{{"a"}, {"b"}}, Best: &publicRow{"c"}}); !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
}

func TestCheckFindsEveryKindOfMismatch(t *testing.T) {
	if err := Check[publicTable, internalTable](); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"missing field": Check[publicRow, struct{}](),
		"extra field":   Check[struct{}, publicRow](),
		"tag":           Check[[]publicRow, []struct{ Status string }](),
		"kind":          Check[struct{ Count int }, struct{ Count float64 }](),
	} {
		if err == nil {
			t.Errorf("%s: expected an error", name)
		}
	}
}
