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

	`{"email":-12 }`: "-12",

	`{"email":"a","email":"b"}`:      unclear,
	`{"email":"a","email":"a"}`:      unclear,
	`{"email":"a","EMAIL":"b"}`:      unclear,
	`{"email":"a","\u0065mail":"b"}`: unclear,
	`{"email":"a","email":null}`:     unclear,
	`{"email":["a"]}`:                unclear,
	`{"email":{"email":"a"}}`:        unclear,
	`{"email":1e2}`:                  unclear,
	`{"email":"a"} {"email":"b"}`:    unclear,
	`{"email":"a"}x`:                 unclear,
	`{"\u0065mail":"a"}x`:            unclear,
	`{"email":"a"`:                   unclear,
	`{"email":"a",}`:                 unclear,
	`/**/{email:'a'}`:                unclear,
	"\ufeff" + `{"email":"a"}`:       unclear,
	"\xff\xfe{\x00\"\x00e\x00":       unclear,

	`{"email":null}`:  "",
	`{"email":`:       "",
	`{"name":"a"}x`:   "",
	`[{"email":"a"}]`: "",
	`"email"`:         "",
	`email=a`:         "",
	`{"emails":"a"}`:  "",
	` `:               "",
	``:                "",
}

func TestJSON(t *testing.T) {
	for body, want := range jsonBodies {
		r := post(jsonType, body)
		assert.Equal(t, want, outcome(bodyfield.JSON, r), body)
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
		assert.Equal(t, unclear, outcome(bodyfield.JSON, post(contentType, body)), contentType)
		assert.Equal(t, "decoy", bodyfield.JSON(post(jsonType, body), "email"))
	}

	for query, want := range map[string]string{"email=victim": unclear, "email=decoy": "decoy", "next=email": "decoy"} {
		r := post("text/plain", `{"email":"decoy"}`)
		r.URL.RawQuery = query
		assert.Equal(t, want, outcome(bodyfield.JSON, r), query)
	}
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

		var login struct{ Email string }
		err := json.NewDecoder(strings.NewReader(body)).Decode(&login)
		if bodyfield.TakeDoubt(r) == bodyfield.NoDoubt && login.Email != "" {
			require.Equal(t, login.Email, got, "the handler finds a value that was neither counted nor in doubt")
		}
		switch values := topLevel(t, body); {
		case len(values) != 1 || len(body) > bodyfield.MaxBytes:
			require.Empty(t, got)
		case values[0][0] == '"':
			require.NoError(t, err)
			require.Equal(t, login.Email, got)
		case got != "":
			require.Equal(t, string(values[0]), got)
		}
	})
}
