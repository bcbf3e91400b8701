package bodyfield_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

var jsonBodies = map[string]string{
	`{"email":"a"}`: "a",
	" {\n\"email\" :\t\" User@Example.com\" }\r\n":    " User@Example.com",
	`{"email":"a\u0040b\"\\"}`:                        `a@b"\`,
	"{\"email\":\"a\xff\"}":                           "a\ufffd",
	`{"Email":"a"}`:                                   "a",
	`{"\u0065mail":"a"}`:                              "a",
	`{"u":{"email":"b"},"email":"a","l":["email",1]}`: "a",
	`{"x":"\",\"email\":\"b","email":"a","y":"{["}`:   "a",
	`{"x":"email","email":"a"}`:                       "a",

	`{"email":"a","email":"b"}`:      "",
	`{"email":"a","EMAIL":"b"}`:      "",
	`{"email":"a","\u0065mail":"b"}`: "",
	`{"email":"a","email":null}`:     "",
	`{"email":["a"]}`:                "",
	`{"email":{"email":"a"}}`:        "",
	`{"email":1}`:                    "",
	`{"email":"a"} {"email":"b"}`:    "",
	`{"email":"a"}x`:                 "",
	`{"email":"a"`:                   "",
	`{"email":"a",}`:                 "",
	`[{"email":"a"}]`:                "",
	`"email"`:                        "",
	`{"emails":"a"}`:                 "",
	"\ufeff" + `{"email":"a"}`:       "",
	``:                               "",
}

func TestJSON(t *testing.T) {
	for body, want := range jsonBodies {
		r := post(jsonType, body)
		assert.Equal(t, want, bodyfield.JSON(r, "email"), body)
		assert.Equal(t, body, readAll(t, r))
	}
	assert.Empty(t, bodyfield.JSON(post(jsonType, strings.Repeat("[", bodyfield.MaxBytes)), "email"))
}

func TestJSONFoldsNamesBeyondASCII(t *testing.T) {
	assert.Equal(t, "a", bodyfield.JSON(post(jsonType, `{"uſer":"a"}`), "user"))
	assert.Empty(t, bodyfield.JSON(post(jsonType, `{"key":"a","\u212aey":"b"}`), "key"))
}

func TestJSONUnderAnyContentType(t *testing.T) {
	for _, contentType := range []string{"", "text/plain", formType, multipartType, "application/xml", "Application/JSON; charset=utf-8", ";;"} {
		assert.Equal(t, "user@example.com", bodyfield.JSON(post(contentType, jsonLogin), "email"), contentType)
	}
}

func TestJSONThatHidesAnotherField(t *testing.T) {
	for contentType, body := range map[string]string{
		strings.ToUpper(formType) + "; charset=utf-8": `{"email":"decoy","x":"&email=victim&"}`,
		"text/xml": `{"email":"decoy","x":"<login><email>victim</email></login>"}`,
	} {
		assert.Empty(t, bodyfield.JSON(post(contentType, body), "email"), contentType)
		assert.Equal(t, "decoy", bodyfield.JSON(post(jsonType, body), "email"))
	}

	r := post("text/plain", `{"email":"decoy"}`)
	r.URL.RawQuery = "email=victim"
	assert.Empty(t, bodyfield.JSON(r, "email"))
	r.URL.RawQuery = "next=email"
	assert.Equal(t, "decoy", bodyfield.JSON(r, "email"))
}

// topLevel returns the values of all the fields that a struct would take as email.
func topLevel(t *testing.T, body string) (values []json.RawMessage) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid([]byte(body)) {
		return nil
	}
	for decoder.More() {
		name, err := decoder.Token()
		require.NoError(t, err)
		var value json.RawMessage
		require.NoError(t, decoder.Decode(&value))
		if strings.EqualFold(name.(string), "email") {
			values = append(values, value)
		}
	}
	return values
}

func FuzzJSON(f *testing.F) {
	for body := range jsonBodies {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r := post(jsonType, body)
		got := bodyfield.JSON(r, "email")
		require.Equal(t, body, readAll(t, r))

		if values := topLevel(t, body); len(values) != 1 || values[0][0] != '"' || len(body) > bodyfield.MaxBytes {
			require.Empty(t, got)
			return
		}
		var login struct{ Email string }
		require.NoError(t, json.NewDecoder(strings.NewReader(body)).Decode(&login))
		require.Equal(t, login.Email, got)
	})
}
