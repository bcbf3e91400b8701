package bodyfield_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

const multipartType = "multipart/form-data; boundary=B"

func part(parameters, value string) string {
	return "--B\r\nContent-Disposition: form-data; " + parameters + "\r\n\r\n" + value + "\r\n"
}

func parts(each ...string) string { return strings.Join(each, "") + "--B--\r\n" }

var forms = []struct{ contentType, query, body, want string }{
	{formType, "", "email=+User%40example.com&password=x", " User@example.com"},
	{formType + "; charset=UTF-8", "next=email", "email=a", "a"},
	{" " + strings.ToUpper(formType) + " ; broken", "", "email=a", "a"},
	{formType, "", "%65mail=a", "a"},
	{formType, "", "Email=a", "a"},
	{formType, "", "&&x=%zz&password=b;c&email=a=b", "a=b"},
	{formType, "", "email=a&email=b", unclear},
	{formType, "", "email=a&EMAIL=b", unclear},
	{formType, "", "email&%65mail=b", unclear},
	{formType, "", "email=a&x=1;email=b", unclear},
	{formType, "", "email=a;b", unclear},
	{formType, "", "email=%zz", unclear},
	{formType, "email=b", "email=a", unclear},
	{formType, "x=1;%45mail=b", "email=a", unclear},
	{formType, "email=a&email=b", "", unclear},
	{jsonType, "email=b", jsonLogin, unclear},
	{formType, "email=b", "", "b"},
	{formType, "email=b", "password=x", "b"},
	{formType, "email=a", "email=a", "a"},
	{formType, "", "password=x", ""},
	{formType + "x", "", "email=a", ""},
	{jsonType, "", "email=a", ""},
	{"", "", "email=a", ""},

	{multipartType, "", parts(part(`name="photo"; filename="p"`, "email"), part(`name="email"`, "a")), "a"},
	{multipartType, "", parts(part("name=email\r\nContent-Transfer-Encoding: 8bit", "a=40")), "a=40"},
	{multipartType, "", parts(part("name=email\r\nContent-Transfer-Encoding: quoted-printable", "a=40")), unclear},
	{multipartType, "", parts(part(`name="email"`, "a"), part(`name="Email"`, "b")), unclear},
	{multipartType, "", parts(part(`name="email"; filename="f"`, "a")), unclear},
	{multipartType, "", part(`name="email"`, "a") + part(`name="x"`, "cut short"), unclear},
	{multipartType, "email=b", parts(part(`name="email"`, "a")), unclear},
	{"multipart/form-data", "", parts(part(`name="email"`, "a")), unclear},
}

func TestForm(t *testing.T) {
	for _, form := range forms {
		r := post(form.contentType, form.body)
		r.URL.RawQuery = form.query
		assert.Equal(t, form.want, outcome(bodyfield.Form, r), "%+v", form)
		assert.Equal(t, form.body, readAll(t, r))
	}
}

func TestADoubtNeedsNoBody(t *testing.T) {
	r := post("", "")
	r.Body, r.URL.RawQuery = http.NoBody, "email=a&email=b"
	assert.Equal(t, unclear, outcome(bodyfield.Form, r))
	assert.Empty(t, readAll(t, r))
	assert.Equal(t, bodyfield.NoDoubt, bodyfield.TakeDoubt(r), "it has been taken")
}

func TestFormWithTwoContentTypes(t *testing.T) {
	r := post(formType, "email=a")
	r.Header.Add("Content-Type", multipartType)
	assert.Equal(t, unclear, outcome(bodyfield.Form, r))
}

func TestFormParsedEarlier(t *testing.T) {
	for contentType, body := range map[string]string{formType: "email=a", multipartType: parts(part("name=email", "a"))} {
		r := post(contentType, body)
		require.NoError(t, r.ParseForm())
		assert.Equal(t, "a", bodyfield.Form(r, "email"), "after ParseForm")

		r = post(contentType, body)
		r.FormValue("csrf")
		assert.Equal(t, "a", bodyfield.Form(r, "email"), "after FormValue")
		r.Form.Set("email", "b")
		assert.Equal(t, unclear, outcome(bodyfield.Form, r), "Form and PostForm differ")
	}

	r := post(formType, "email=a&Email=b")
	require.NoError(t, r.ParseForm())
	assert.Equal(t, unclear, outcome(bodyfield.Form, r))
}

func FuzzForm(f *testing.F) {
	for _, form := range forms {
		f.Add(form.contentType, form.query, form.body)
	}
	f.Fuzz(func(t *testing.T, contentType, query, body string) {
		r := post(contentType, body)
		r.URL.RawQuery = query
		got := bodyfield.Form(r, "email")

		handlerSees := r.FormValue("email")
		var spellings []string
		for name, values := range r.Form {
			if strings.EqualFold(name, "email") {
				spellings = append(spellings, values...)
			}
		}
		if bodyfield.TakeDoubt(r) == bodyfield.NoDoubt {
			for _, value := range spellings {
				require.True(t, strings.EqualFold(value, got), "the handler finds a value that was neither counted nor in doubt")
			}
		}
		_, err := url.ParseQuery(body)
		if contentType == formType && query == "" && err == nil && len(spellings) == 1 && handlerSees != "" && len(body) <= bodyfield.MaxBytes {
			require.Equal(t, handlerSees, got, "a plain form has a key")
		}
	})
}
