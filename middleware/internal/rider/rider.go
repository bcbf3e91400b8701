// Package rider lets a value ride along with a function of a request, such as a
// layer's Key, which has to stay a plain function.
//
// The function is the method of a type that holds the value, and starts with [Answer].
// [SameCode] tells that method from an application's function without calling either,
// and [Ask] then gets the value.
package rider

import (
	"context"
	"net/http"
	"reflect"
)

type questionKey struct{}

// Ask calls a function with a request that asks for its value.
func Ask[T any](call func(*http.Request)) (value T) {
	call(new(http.Request).WithContext(context.WithValue(context.Background(), questionKey{}, &value)))
	return value
}

// Answer reports whether r comes from [Ask], and if so gives it the value.
func Answer[T any](r *http.Request, value *T) bool {
	if r.URL != nil { // as in every real request
		return false
	}
	answer, asked := r.Context().Value(questionKey{}).(*T)
	if asked {
		*answer = *value
	}
	return asked
}

// SameCode reports whether two functions are the same, or the same method of any two values.
func SameCode[Func any](a, b Func) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}
