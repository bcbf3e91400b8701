package bodyfield_test

import (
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
	{formType, "", "email=a&email=b", ""},
	{formType, "", "email=a&EMAIL=b", ""},
	{formType, "", "email&%65mail=b", ""},
	{formType, "", "email=a&x=1;email=b", ""},
	{formType, "", "email=a;b", ""},
	{formType, "", "email=%zz", ""},
	{formType, "email=b", "email=a", ""},
	{formType, "x=1;%45mail=b", "email=a", ""},
	{formType, "email=b", "", ""},
	{formType + "x", "", "email=a", ""},
	{jsonType, "", "email=a", ""},
	{"", "", "email=a", ""},

	{multipartType, "", parts(part(`name="photo"; filename="p"`, "email"), part(`name="email"`, "a")), "a"},
	{multipartType, "", parts(part("name=email\r\nContent-Transfer-Encoding: 8bit", "a=40")), "a=40"},
	{multipartType, "", parts(part("name=email\r\nContent-Transfer-Encoding: quoted-printable", "a=40")), ""},
	{multipartType, "", parts(part(`name="email"`, "a"), part(`name="Email"`, "b")), ""},
	{multipartType, "", parts(part(`name="email"; filename="f"`, "a")), ""},
	{multipartType, "", part(`name="email"`, "a") + part(`name="x"`, "cut short"), ""},
	{multipartType, "email=b", parts(part(`name="email"`, "a")), ""},
	{"multipart/form-data", "", parts(part(`name="email"`, "a")), ""},
}

func TestForm(t *testing.T) {
	for _, form := range forms {
		r := post(form.contentType, form.body)
		r.URL.RawQuery = form.query
		assert.Equal(t, form.want, bodyfield.Form(r, "email"), "%+v", form)
		assert.Equal(t, form.body, readAll(t, r))
	}
}

func TestFormWithTwoContentTypes(t *testing.T) {
	r := post(formType, "email=a")
	r.Header.Add("Content-Type", multipartType)
	assert.Empty(t, bodyfield.Form(r, "email"))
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
		assert.Empty(t, bodyfield.Form(r, "email"), "Form and PostForm differ")
	}

	r := post(formType, "email=a&Email=b")
	require.NoError(t, r.ParseForm())
	assert.Empty(t, bodyfield.Form(r, "email"))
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
		if got != "" && len(spellings) > 0 {
			require.Equal(t, []string{got}, spellings)
		}
		_, err := url.ParseQuery(body)
		if contentType == formType && query == "" && err == nil && len(spellings) == 1 && handlerSees != "" && len(body) <= bodyfield.MaxBytes {
			require.Equal(t, handlerSees, got, "a plain form has a key")
		}
	})
}
